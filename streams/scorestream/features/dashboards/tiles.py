"""Reads what each kind of tile shows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import fsum

import polars as pl

from scorestream.errors import UsageError
from scorestream.features.dashboards.figures import Cell, Figure, Reading, reading_of
from scorestream.features.dashboards.selection import Selection
from scorestream.model.definitions.dashboards import Tile
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import can_break_down
from scorestream.query.elements import catalogue
from scorestream.query.records.columns import VALUE, shown_fields
from scorestream.query.records.lists import RecordList, RecordPage, record_lists
from scorestream.query.rows import Element, ordered
from scorestream.web.views import record_columns
from scorestream.wording import heading

OTHERS = Element("", "Others")  # no element is an empty text

_TOP = {"line": 5, "stacked": 5, "bars": 8, "leaderboard": 8, "heat_map": 10, "table": 20, "records": 10}
_WIDTHS = {"figure": "quarter", "table": "full", "records": "full", "text": "full"}  # else half
_MOST_COLUMNS = 12  # of a heat map by two breakdowns
_MOST_FIELDS = 8  # of records, unless the tile names them


@dataclass(frozen=True)
class Line:
    """A row of a table or a heat map, or a series of a trend."""

    label: str
    figures: Sequence[Figure | None]
    element: Element | None = None  # None for an indicator's total
    rank: int = 0  # among the tile's elements, from 1
    is_chosen: bool = False  # a filter names it

    @property
    def present(self) -> list[Figure]:
        return [figure for figure in self.figures if figure]


@dataclass(eq=False)
class FilledTile:
    tile: Tile
    title: str
    readings: list[Reading] = field(default_factory=list)  # one for each indicator
    lines: list[Line] = field(default_factory=list)  # those that are shown
    more: list[Line] = field(default_factory=list)  # those past `top`
    columns: list[Element] = field(default_factory=list)  # of a heat map by two breakdowns
    records: RecordList | None = None
    fields: dict[str, str] = field(default_factory=dict)  # those shown of the records, each with its type
    remarks: list[str] = field(default_factory=list)
    problem: str | None = None  # why it shows nothing

    @property
    def width(self) -> str:
        return self.tile.width or _WIDTHS.get(self.tile.kind, "half")

    @property
    def top(self) -> int:
        return self.tile.top or _TOP[self.tile.kind]

    @property
    def figures(self) -> list[Figure]:
        """All of its scores, shown or not."""
        own = (line for line in (*self.lines, *self.more) if line.element != OTHERS)
        return [figure for line in own for figure in line.present]

    @property
    def shown_records(self) -> pl.DataFrame:
        """With local times to the minute."""
        rows = self.records.rows if self.records else pl.DataFrame()
        times = (name for name, kind in self.fields.items() if kind == "datetime")
        return rows.with_columns(rows[name].str.head(16).str.replace("T", " ") for name in times)

    @property
    def statuses(self) -> list[str]:
        """Of the chosen period, but for `final`."""
        rows = [
            *(one.total.row for one in self.readings),
            *(f.row for f in self.figures if f.row.period == f.reading.at),
        ]
        return sorted({row.status for row in rows} - {"final"})


def breakdown_title(d: Definitions, name: str) -> str:
    return (d.breakdowns[name].title if name in d.breakdowns else None) or heading(name)


def is_of_others(selection: Selection, tile: Tile) -> bool:
    """Whether the filters rule out all of its own elements. A report leaves it out, since its title may name them."""
    known = selection.snapshot.definitions.breakdowns
    return any(not _chosen_among(selection, name, words) for name, words in tile.elements.items() if name in known)


def _chosen_among(selection: Selection, breakdown: str, words: Sequence[str]) -> Sequence[str]:
    """All of them, if no filter is of that breakdown."""
    if not (chosen := [word for name, word in selection.filters if name == breakdown]):
        return words
    named = catalogue(selection.snapshot, breakdown).named
    return [word for word in words if any({*named(word)} & {*named(other)} for other in chosen)]


def fill(selection: Selection, tile: Tile) -> FilledTile:
    """A tile that cannot be read says why, and holds up no other."""
    filled = FilledTile(tile, tile.title or _title(selection.snapshot.definitions, tile))
    try:
        if tile.kind != "text":
            filled.readings = list(_readings(selection, filled))
            _FILLERS[tile.kind](selection, filled)
    except UsageError as error:
        return FilledTile(tile, filled.title, problem=str(error))
    return filled


def _title(d: Definitions, tile: Tile) -> str:
    names = [(d.indicators[name].title if name in d.indicators else None) or heading(name) for name in tile.indicator]
    by = " and ".join(_in_a_sentence(breakdown_title(d, name)) for name in tile.by)
    if len(names) > 2 or (by and tile.kind in ("table", "leaderboard") and len(names) > 1):
        return f"By {by}" if by else "Indicators"
    subject = " and ".join([*names[:1], *map(_in_a_sentence, names[1:])])
    return f"{subject} by {by}" if by else f"{subject}: the records" if tile.kind == "records" else subject


def _in_a_sentence(title: str) -> str:
    return " ".join(word.lower() if word.istitle() else word for word in title.split(" "))


def _readings(selection: Selection, filled: FilledTile) -> Iterator[Reading]:
    d, tile = selection.snapshot.definitions, filled.tile
    for name in (*tile.indicator, *tile.by, *tile.elements):
        if name not in (d.indicators if name in tile.indicator else d.breakdowns):
            raise UsageError(f"the store does not have {name!r} yet; 'scorestream run' or 'collect' takes it up")
    own = [(breakdown, word) for breakdown, words in tile.elements.items() for word in words]
    for name, words in () if tile.title else tile.elements.items():
        counted = _chosen_among(selection, name, words) if selection.for_report or name not in tile.by else words
        filled.remarks.append(_only(selection, name, counted or words))
    for name in tile.indicator:
        if name not in selection.indicators:
            raise UsageError(f"{name!r} is not kept by domain")
        # On the page, a tile keeps all of its own elements, so that another can be chosen.
        chosen = [pair for pair in selection.filters if selection.for_report or pair[0] not in tile.by]
        pairs, unfiltered = _narrowed(selection, name, own, chosen)
        reading = reading_of(selection, name, [f"{breakdown}={word}" for breakdown, word in pairs])
        subject = reading.title if len(tile.indicator) > 1 else "This"
        if unfiltered:
            titles = " or ".join(_in_a_sentence(breakdown_title(d, one)) for one in unfiltered)
            if selection.for_report:
                raise UsageError(f"left out, since it cannot be filtered by {titles}")
            filled.remarks.append(f"{subject} is not filtered by {titles}")
        if reading.is_apart:
            if tile.kind in ("line", "stacked") and len(tile.indicator) > 1:
                raise UsageError(f"{name!r} has only {reading.periods.frequency} scores; give it a tile of its own")
            filled.remarks.append(f"{subject} is {reading.periods.frequency}: {reading.in_words(reading.at)}")
        yield reading


def _only(selection: Selection, breakdown: str, words: Sequence[str]) -> str:
    found = selection.snapshot.definitions.breakdowns[breakdown]
    labels = ", ".join(found.labels.get(word, word) or found.unmatched_label for word in words)
    return f"{breakdown_title(selection.snapshot.definitions, breakdown)}: {labels}"


def _narrowed(
    selection: Selection, indicator: str, own: list[tuple[str, str]], chosen: list[tuple[str, str]]
) -> tuple[list[tuple[str, str]], list[str]]:
    """The tile's own elements as the filters narrow them, and the breakdowns whose filters do not apply."""
    snapshot, unfiltered = selection.snapshot, []
    for breakdown in dict.fromkeys(name for name, _ in chosen):
        pairs = [pair for pair in chosen if pair[0] == breakdown]
        if theirs := [word for name, word in own if name == breakdown]:
            named = catalogue(snapshot, breakdown).named
            allowed = {element for word in theirs for element in named(word)}
            pairs = [pair for pair in pairs if allowed.intersection(named(pair[1]))]
        if pairs and can_break_down(snapshot.definitions, indicator, breakdown):
            own = [*(pair for pair in own if pair[0] != breakdown), *pairs]
        else:
            unfiltered.append(breakdown)
    return own, unfiltered


def _totals(_: Selection, filled: FilledTile) -> None:
    filled.lines = [Line(reading.title, reading.history) for reading in filled.readings]


def _trend(selection: Selection, filled: FilledTile) -> None:
    if not filled.tile.by:
        return _totals(selection, filled)
    reading = filled.readings[0]
    lines = [Line(element.label, figures, element) for element, figures in reading.histories(filled.tile.by[0]).items()]
    _rank(selection, filled, lines, _sum)
    if filled.tile.kind == "stacked" and len(filled.more) == 1:
        filled.lines, filled.more = filled.lines + filled.more, []
    elif filled.tile.kind == "stacked" and filled.more:
        periods = zip(*(line.present for line in filled.more), strict=True)
        filled.lines.append(Line(OTHERS.label, [_added(figures) for figures in periods], OTHERS))
    return None


def _table(selection: Selection, filled: FilledTile) -> None:
    if not filled.tile.by:
        return _totals(selection, filled)
    columns = [reading.cells(filled.tile.by) for reading in filled.readings]

    def figure(reading: Reading, cell: Cell) -> Figure:
        total = reading.total
        return Figure(reading, reading.nil(total.row, cell), total.compared and reading.nil(total.compared, cell))

    cells = dict.fromkeys(
        cell for column in (columns if filled.tile.kind == "table" else columns[:1]) for cell in column
    )
    pairs = list(zip(filled.readings, columns, strict=True))
    lines = [Line(cell[0].label, [of.get(cell) or figure(one, cell) for one, of in pairs], cell[0]) for cell in cells]
    return _rank(selection, filled, lines, lambda line: line.present[0].value)


def _heat_map(selection: Selection, filled: FilledTile) -> None:
    if len(by := filled.tile.by) == 1:
        return _trend(selection, filled)
    cells = filled.readings[0].cells(by, compared=False)
    weights: dict[Element, float] = {}
    for (_, column), figure in cells.items():
        weights[column] = weights.get(column, 0) + abs(figure.value or 0)
    heaviest = sorted(weights, key=lambda column: -weights[column])[:_MOST_COLUMNS]
    filled.columns = ordered(catalogue(selection.snapshot, by[1]), (column.value for column in heaviest))
    if len(weights) > len(heaviest):
        filled.remarks.append(f"The largest {len(heaviest)} of {len(weights):,} columns are shown")
    rows = dict.fromkeys(row for row, _ in cells)
    lines = [Line(row.label, [cells.get((row, column)) for column in filled.columns], row) for row in rows]
    return _rank(selection, filled, lines, _sum)


def _records(selection: Selection, filled: FilledTile) -> None:
    reading = filled.readings[0]
    query = replace(reading.query, window=range(reading.at, reading.at + 1))
    found = record_lists(reading.snapshot, query, RecordPage(fields=filled.tile.fields, top=filled.top))[0]
    if found.refusal:
        raise UsageError(f"there is no list: {found.refusal}")
    d = selection.snapshot.definitions
    columns, key = record_columns(d, found), found.rows.columns[0]
    if filled.tile.fields:
        columns = [*filled.tile.fields, *{VALUE}.intersection(columns)]
    elif key not in (columns := columns[:_MOST_FIELDS]):
        columns = [key, *columns[:-1]]
    kept = shown_fields(d, query.indicator, reading.indicator.source or "")
    filled.fields = {name: kept[name].type if name in kept else "" for name in columns}
    filled.records = found
    if found.unknown:
        filled.remarks.append(f"Not kept at the time, and so empty: {', '.join(found.unknown)}")


def _rank(selection: Selection, filled: FilledTile, lines: list[Line], weight: Callable[[Line], float | None]) -> None:
    """Keeps the first `top`, and any that is chosen. Unless the tile ranks them, they keep their usual order."""
    tile, elements = filled.tile, catalogue(selection.snapshot, filled.tile.by[0])
    sign = 1 if tile.sort == "lowest" else -1
    ranked = sorted(lines, key=lambda line: ((value := weight(line)) is None, sign * (value or 0)))
    chosen = {value for name, word in selection.filters if name == tile.by[0] for value in elements.named(word)}
    for place, line in enumerate(ranked, 1):
        is_chosen = line.element is not None and line.element.value in chosen and not selection.for_report
        (filled.lines if place <= filled.top or is_chosen else filled.more).append(
            replace(line, rank=place, is_chosen=is_chosen)
        )
    found = selection.snapshot.definitions.breakdowns[tile.by[0]]
    is_ordered = found.fixed_elements or found.labels or tile.kind == "stacked"
    is_ordered = is_ordered or (tile.kind in ("table", "heat_map") and not filled.more)
    if is_ordered and not tile.sort and tile.kind != "leaderboard":
        shown = {line.element.value: line for line in filled.lines if line.element}
        filled.lines = [shown[element.value] for element in ordered(elements, shown)]


def _sum(line: Line) -> float | None:
    values = [figure.value for figure in line.present if figure.value is not None]
    return fsum(values) if values else None


def _added(figures: Sequence[Figure]) -> Figure:
    first, value = figures[0], _sum(Line("", figures))
    return Figure(first.reading, first.row._replace(elements=(OTHERS,), value=value, formatted=first.text(value)))


_FILLERS = {
    "figure": _totals,
    "line": _trend,
    "stacked": _trend,
    "bars": _table,
    "leaderboard": _table,
    "table": _table,
    "heat_map": _heat_map,
    "records": _records,
}
