"""What a dashboard's pickers offer. Each is a list of values with their texts."""

from dataclasses import dataclass

from scorestream.features.dashboards.board import Board
from scorestream.features.dashboards.selection import COMPARISONS, LATEST, Selection, own_frequency
from scorestream.features.dashboards.tiles import breakdown_title
from scorestream.query.comparing import WITHIN_A_WEEK
from scorestream.wording import heading

Options = list[tuple[str, str]]

_FREQUENCIES = ("daily", "weekly", "monthly", "quarterly", "yearly")
_NEAR = 26  # periods on each side of the chosen one
_MOST_ELEMENTS = 1000


@dataclass(frozen=True)
class FilterPicker:
    title: str
    options: Options
    chosen: str


def frequencies(chosen: Selection) -> Options:
    names = dict.fromkeys((*_FREQUENCIES, own_frequency(chosen.snapshot, chosen.dashboard), chosen.frequency))
    return [(name, heading(name)) for name in names]


def periods(chosen: Selection) -> Options:
    now = chosen.periods.holding(chosen.snapshot.now)
    offered = sorted({now, chosen.latest, *range(max(0, chosen.at - _NEAR), min(now, chosen.at + _NEAR) + 1)})
    named = [(chosen.periods.name(one), chosen.in_words(one) + ", so far" * (one == now)) for one in reversed(offered)]
    return [(LATEST, "Always the latest"), *named]


def comparisons(chosen: Selection) -> Options:
    fair = {"hourly": "Same hour, a week before", "shift": "Same shift, a week before", "daily": "Same weekday before"}
    texts = {"usual": "The period before", "previous": "The period before", "year": "A year before", "none": "Nothing"}
    if chosen.periods.frequency in WITHIN_A_WEEK:
        texts["usual"] = fair[chosen.periods.frequency]
    else:
        del texts["usual" if chosen.compare == "previous" else "previous"]
    earlier = {*range(max(0, chosen.at - _NEAR), chosen.at)}
    if chosen.compare not in COMPARISONS and chosen.other is not None:
        earlier.add(chosen.other)
    return [*texts.items(), *((chosen.periods.name(one), chosen.in_words(one)) for one in sorted(earlier)[::-1])]


def filters(board: Board) -> list[FilterPicker]:
    """One for each of the dashboard's `filters` that has something to choose from."""
    d, found = board.selection.snapshot.definitions, []
    for breakdown in (name for name in board.selection.dashboard.filters if name in d.breakdowns):
        options = {f"{breakdown}={one.value or ''}": one.label for one in board.elements(breakdown)[:_MOST_ELEMENTS]}
        chosen = next((one for one in board.filters if one.breakdown == breakdown), None)
        if chosen:
            options.setdefault(chosen.words, chosen.element.label)
        if options:
            offered = [("", "All"), *options.items()]
            found.append(FilterPicker(breakdown_title(d, breakdown), offered, chosen.words if chosen else ""))
    return found
