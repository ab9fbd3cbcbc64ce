"""Reads a whole dashboard from one snapshot, with all that a reader must know of its scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from scorestream.errors import UsageError
from scorestream.features.dashboards.calendar import partly_recorded
from scorestream.features.dashboards.figures import reading_of
from scorestream.features.dashboards.selection import Selection, Wanted, select
from scorestream.features.dashboards.tiles import FilledTile, breakdown_title, fill, is_of_others
from scorestream.model.definitions.dashboards import Dashboard
from scorestream.model.definitions.resolve import can_break_down
from scorestream.query.elements import catalogue
from scorestream.query.notes import notes
from scorestream.query.remarks import closed_through, series_remarks
from scorestream.query.rows import Element, Row, ordered, reasons_in_words
from scorestream.query.scores import sources_of
from scorestream.query.selection import covered
from scorestream.query.snapshot import Snapshot
from scorestream.web.access import Visitor
from scorestream.web.parameters import shown_elements
from scorestream.wording import heading


@dataclass(frozen=True)
class Filter:
    breakdown: str
    title: str  # the breakdown's
    words: str  # as in an address
    element: Element


@dataclass(frozen=True)
class Board:
    """Its properties read from the snapshot, which must still be open."""

    name: str
    selection: Selection
    tiles: list[FilledTile]

    @property
    def title(self) -> str:
        return self.selection.dashboard.title or heading(self.name)

    @cached_property
    def filters(self) -> list[Filter]:
        chosen, found = self.selection, []
        for words, (breakdown, word) in zip(chosen.choice.element, chosen.filters, strict=True):
            reading = reading_of(chosen, self._readers_of(breakdown)[0], [words])
            element = shown_elements(chosen.visitor, reading.snapshot, reading.query, breakdown, word)[0]
            found.append(Filter(breakdown, breakdown_title(chosen.snapshot.definitions, breakdown), words, element))
        return found

    @property
    def scope(self) -> list[str]:
        """The domain and the filters, in words."""
        domains = self.selection.choice.domain or self.selection.visitor.domains
        labels = {"Domain": list(domains)} if domains else {}
        for one in self.filters:
            labels.setdefault(one.title, []).append(one.element.label)
        return [f"{title}: {', '.join(some)}" for title, some in labels.items()]

    @cached_property
    def is_live(self) -> bool:
        return any("live" in tile.statuses for tile in self.tiles)

    @cached_property
    def warnings(self) -> list[str]:
        """What bears on all tiles."""
        chosen = self.selection
        in_full = chosen.visitor.may("admin") and not chosen.for_report
        noted = (note for name in chosen.indicators for note in notes(chosen.snapshot, name, in_full=in_full))
        return list(dict.fromkeys([*self._partial_periods(), *noted, *self._empty_choices()]))

    @cached_property
    def reasons(self) -> list[str]:
        """Why scores are estimated, withheld or closed, each reason once with the indicators that it bears on."""
        titles: dict[str, dict[str, None]] = {}
        for tile in self.tiles:
            figures = tile.figures
            for reading in tile.readings:
                own = [reading.total, *(figure for figure in figures if figure.reading is reading)]
                rows: list[Row] = [row for figure in own for row in (figure.row, figure.compared) if row]
                rows.sort(key=lambda row: row.reason is not None)  # of a period's rows, the last is told
                lines = [*reasons_in_words(rows), *series_remarks(reading.snapshot.definitions, reading.query)]
                if closed := closed_through(reading.snapshot, reading.query):
                    lines.append(f"scores up to {closed} are closed, and do not follow later changes")
                for line in lines:
                    titles.setdefault(line, {})[reading.title] = None
        return [f"{', '.join(names)}: {line}" for line, names in titles.items()]

    def elements(self, breakdown: str) -> list[Element]:
        """Those that the chosen period's records have, within the visitor's domains."""

        def work() -> list[Element]:
            d, found = self.selection.snapshot.definitions, set[str | None]()
            # One indicator for each choice of sources, and if possible one without a condition of its own.
            names = sorted(
                self._readers_of(breakdown), key=lambda name: not (d.indicators[name].where or d.indicators[name].query)
            )
            for name in {frozenset(sources_of(d, name)): name for name in names}.values():
                try:
                    found |= {cell[0].value for cell in reading_of(self.selection, name, ()).cells([breakdown], False)}
                except UsageError:
                    continue
            return ordered(catalogue(self.selection.snapshot, breakdown), found)

        return self.selection.snapshot.once((id(self), breakdown), work)

    def _partial_periods(self) -> Iterator[str]:
        chosen, compared = self.selection, (one.total.compared for tile in self.tiles for one in tile.readings)
        if self.is_live:
            state = "is under way" if chosen.is_under_way else "has ended, but not all of its data has been read"
            yield f"{chosen.in_words(chosen.at)} {state}. Live scores are not judged against a target or a whole period"
        elif chosen.other is not None and any(row and row.status == "live" for row in compared):
            yield f"{chosen.in_words(chosen.other)} is still live, so no change from it is given"
        shown = {chosen.at, chosen.other or chosen.at}
        yield from partly_recorded(chosen.periods, shown, chosen.recorded, chosen.snapshot.now)

    def _empty_choices(self) -> Iterator[str]:
        """A misspelt name gives zeros, which would otherwise pass for scores."""
        if (domains := self.selection.choice.domain) and not self.selection.recorded:
            yield f"no record is in the domain {' or '.join(map(repr, domains))}"
        for one in self.filters:
            if one.element.value not in {element.value for element in self.elements(one.breakdown)}:
                yield f"no record of this period has {one.element.label!r} as its {one.title.lower()}"

    def _readers_of(self, breakdown: str) -> list[str]:
        d = self.selection.snapshot.definitions
        return [name for name in self.selection.indicators if can_break_down(d, name, breakdown)]


def read_board(
    snapshot: Snapshot, visitor: Visitor, name: str, dashboard: Dashboard, wanted: Wanted, *, for_report: bool = False
) -> Board:
    """Raises `UsageError`. A visitor who is limited to domains is not told of the tiles that span all."""
    snapshot.shares_deltas = True
    selection = select(snapshot, visitor, dashboard, wanted, for_report)
    snapshot.expected_sources = {one for name in selection.indicators for one in sources_of(snapshot.definitions, name)}
    is_limited = covered(snapshot.definitions, visitor.allowed_domains) is not None
    shown = [tile for tile in dashboard.tiles if not is_limited or {*tile.indicator} <= {*selection.indicators}]
    shown = [tile for tile in shown if not (for_report and is_of_others(selection, tile))]
    return Board(name, selection, [fill(selection, tile) for tile in shown])
