"""ServiceNow's Scorecards API, for clients that were written for it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Annotated, Any, Literal

import fastapi
from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field

from scorestream.engine.plan import PERIOD
from scorestream.engine.totals import VALUE
from scorestream.features.targets.forecasts import MAX_BASIS
from scorestream.model.definitions.resolve import breakdowns_of, frequency_of
from scorestream.query.automated import nil_value
from scorestream.query.query import Query, check_rows, check_size
from scorestream.query.rows import Element, Row, rows
from scorestream.query.scores import periods_of, scores
from scorestream.query.snapshot import Snapshot
from scorestream.web import servicenow
from scorestream.web.access import DomainViewer, Visitor
from scorestream.web.listing import json_list_answer
from scorestream.web.parameters import Choice, notes_for, open_indicators, series_names, shown_elements
from scorestream.web.ranges import recent
from scorestream.web.scorecards import Scorecard, fraction, outlook, scorecard
from scorestream.web.servicenow import Cell, Document, Uuid, reference

router = APIRouter(tags=["servicenow"])

_SCORES = 366  # periods, where no first one is given
_ORDERS: dict[str, Callable[[Scorecard], Any]] = {
    "value": lambda card: card.value,
    "change": lambda card: card.change,
    "changeperc": lambda card: card.change_fraction,
    "gap": lambda card: card.gap,
    "gapperc": lambda card: fraction(card.gap, card.target),
    "target": lambda card: card.target,
    "date": lambda card: card.last and card.last.name,
    "direction": lambda card: card.indicator.direction,
    "frequency": lambda card: card.frequency,
    "trend": lambda card: {"better": 1, "worse": -1}.get(card.trend or "", 0),
}


class Parameters(BaseModel):
    model_config = ConfigDict(alias_generator=lambda name: f"sysparm_{name.removesuffix('_')}")

    uuid: str = Field("", description="`indicator:breakdown:element:breakdown:element:series;domain`")
    breakdown: str = ""
    contains: str = ""
    target: bool = False
    key: bool = False
    favorites: bool = False
    include_scores: bool = False
    from_: str = ""
    to: str = ""
    limit: int = Field(-1, ge=-1, le=100_000)
    step: int = Field(1, ge=1, le=100_000)
    include_available_breakdowns: bool = False
    include_available_aggregates: bool = False
    include_aggregates: bool = False
    include_forecast_scores: bool = False
    include_trendline_scores: bool = False
    include_realtime: bool = False
    page: int = Field(1, ge=1, le=1_000_000)
    per_page: int = Field(10, ge=1, description="More than 100 counts as 100.")
    sortby: str = "value"
    sortdir: Literal["asc", "des", "desc"] = "des"
    display_value: Literal["true", "false", "all"] = "all"
    exclude_reference_link: bool = False
    # Filters that cannot be honoured are refused, never passed over.
    tags: str = Field("", max_length=0)
    breakdown_relation: str = Field("", max_length=0)
    elements_filter: str = Field("", max_length=0)


class Result(BaseModel):
    result: list[dict[str, Any]]


@router.get("/api/now/pa/scorecards", responses={200: {"model": Result}})
@router.get("/api/now/v1/pa/scorecards", include_in_schema=False)
def servicenow_scorecards(visitor: DomainViewer, asked: Annotated[Parameters, fastapi.Query()]) -> Response:
    """Scorecards in the shape of ServiceNow's Scorecards API, with names in place of sys_ids."""
    uuid, size = Uuid.parse(asked.uuid), min(asked.per_page, 100)
    with visitor.site.snapshot() as snapshot:
        cards = [
            (card, cell)
            for card, cell in _cards(visitor, snapshot, uuid, asked)
            if not (asked.key or asked.favorites or (asked.target and card.target is None))
        ]
        page = _in_order(cards, asked)[(asked.page - 1) * size :][:size]
        if asked.include_scores:
            _check_size(snapshot, [_span(visitor, snapshot, card, uuid, asked) for card, _ in page], asked)
        result = ([_document(visitor, snapshot, card, cell, uuid, asked)] for card, cell in page)
        return json_list_answer({}, "result", result, {}, {"X-Total-Count": str(len(cards))})


def _cards(visitor: Visitor, snapshot: Snapshot, uuid: Uuid, asked: Parameters) -> Iterator[tuple[Scorecard, Cell]]:
    d = snapshot.definitions
    chosen = Choice(tuple(f"{name}={element or ''}" for name, element in uuid.elements), uuid.domains)
    for name in [uuid.indicator] if uuid.indicator else open_indicators(visitor, d, chosen.domain, asked.contains):
        if asked.breakdown and not uuid.indicator and asked.breakdown not in breakdowns_of(d, name):
            continue
        query = recent(chosen.query(visitor, snapshot, name, series=uuid.series))
        cell = tuple(
            (key, element)
            for key, word in dict.fromkeys(uuid.elements)
            for element in shown_elements(visitor, snapshot, query, key, word)
        )
        whole = scorecard(snapshot, query)
        if not asked.breakdown:
            yield whole, cell
            continue
        for element, found in _by_element(snapshot, whole, asked.breakdown).items():
            others = (pair for pair in query.elements if pair[0] != asked.breakdown)
            narrowed = replace(query, elements=(*others, (asked.breakdown, element.value)))
            above = (pair for pair in cell if pair[0] != asked.breakdown)
            yield scorecard(snapshot, narrowed, found), (*above, (asked.breakdown, element))


def _by_element(snapshot: Snapshot, whole: Scorecard, breakdown: str) -> dict[Element, list[Row]]:
    """The latest periods of each element that has a record in one of them."""
    if not (latest := [*whole.ended[-2:], *([whole.live] if whole.live else [])]):
        return {}
    window = range(latest[0].period, latest[-1].period + 1)
    nil = nil_value(whole.indicator) if whole.indicator.source and not whole.query.series else None
    blanks = {row.period: row._replace(value=nil, formatted=whole.text(nil)) for row in latest}
    cells: dict[Element, dict[int, Row]] = defaultdict(dict)
    for row in rows(snapshot, replace(whole.query, window=window, by=(breakdown,))):
        (blanks if row.is_withheld else cells[row.elements[0]])[row.period] = row
    return {element: sorted((blanks | own).values()) for element, own in cells.items()}


def _in_order(cards: list[tuple[Scorecard, Cell]], asked: Parameters) -> list[tuple[Scorecard, Cell]]:
    """Those that lack the figure come last. Orders for which we have no figure keep that of the definitions."""

    def key(pair: tuple[Scorecard, Cell]) -> Any:
        card, cell = pair
        if asked.sortby == "name":
            return [card.title, *(element.label for _, element in cell)]
        return _ORDERS[asked.sortby](card) if asked.sortby in _ORDERS else None

    ranked = sorted((pair for pair in cards if key(pair) is not None), key=key, reverse=asked.sortdir != "asc")
    return ranked + [pair for pair in cards if key(pair) is None]


def _document(
    visitor: Visitor, snapshot: Snapshot, card: Scorecard, cell: Cell, uuid: Uuid, asked: Parameters
) -> Document:
    d, name = snapshot.definitions, card.query.indicator
    found = servicenow.document(d, card, cell, uuid.domains) | {"notes": notes_for(visitor, snapshot, name)}
    for key in found.keys() & {"indicator", "unit", "breakdown", "element", "breakdown_level2", "element_level2"}:
        found[key] = _shown(found[key], asked)
    if asked.include_available_breakdowns:
        found["breakdowns"] = [reference(key, servicenow.title_of(d, key)) for key in breakdowns_of(d, name)]
    if asked.include_available_aggregates or asked.include_aggregates:
        found["aggregates"] = [reference(series, series) for series in series_names(frequency_of(d, name))]
    if asked.include_realtime:
        found |= {"realtime_enabled": True, "realtime_value": card.live and card.live.value}
    if asked.include_scores:
        found |= _scores(snapshot, card, _span(visitor, snapshot, card, uuid, asked), asked)
    return found


def _span(visitor: Visitor, snapshot: Snapshot, card: Scorecard, uuid: Uuid, asked: Parameters) -> Query:
    """The card's query, over the range that its scores are asked for."""
    name = card.query.indicator
    span = Choice(domain=uuid.domains).query(visitor, snapshot, name, (), asked.from_, asked.to, uuid.series)
    query = replace(card.query, window=span.window)
    return query if asked.from_ else recent(query, max(_SCORES, asked.limit + 1))


def _needed(snapshot: Snapshot, query: Query, asked: Parameters) -> Query:
    """Over only the ended periods, and as few of them as `limit` needs."""
    d, window = snapshot.definitions, query.window
    now = periods_of(d, query.indicator, query.series).holding(snapshot.now)
    ended = range(window.start, min(window.stop, now))
    # A manual indicator's scores count back from the last one that was entered.
    all_needed = asked.limit <= 0 or d.indicators[query.indicator].kind == "manual"
    return replace(query, window=ended if all_needed else ended[-asked.limit * asked.step :])


def _check_size(snapshot: Snapshot, spans: list[Query], asked: Parameters) -> None:
    """The limit is on the scores of all the page's scorecards together."""
    windows = [_needed(snapshot, query, asked).window for query in spans]
    for window in windows:
        check_size(window)
    size = sum(map(len, windows)) * (1 + asked.include_trendline_scores)
    size += len(spans) * MAX_BASIS * asked.include_forecast_scores
    check_rows(size, "choose a shorter range, or a smaller sysparm_limit or sysparm_per_page")


def _scores(snapshot: Snapshot, card: Scorecard, query: Query, asked: Parameters) -> Document:
    periods = periods_of(snapshot.definitions, query.indicator, query.series)
    found = scores(snapshot, _needed(snapshot, query, asked)).select(PERIOD, VALUE).sort(PERIOD, descending=True)
    if card.indicator.kind == "manual" and found[VALUE].count():  # scores are entered late
        found = found.slice(found[VALUE].is_not_null().arg_true()[0])
    ended = dict(found.rows()[:: asked.step][: asked.limit if asked.limit > 0 else None])
    lists = {"scores": ended}
    if asked.include_trendline_scores:
        lists["trendline_scores"] = {**servicenow.trendline(ended)}
    if asked.include_forecast_scores:
        lists["forecast_scores"] = {point.period: point.value for point in outlook(snapshot, query)[::-1]}
    # Scorecards of one frequency share their periods' names.
    named = snapshot.once(("period names", periods), lambda: cache(partial(servicenow.period_names, periods)))
    text = cache(card.text)
    return {
        key: [named(period) | {"value": value, "value_formatted": text(value)} for period, value in of.items()]
        for key, of in lists.items()
    }


def _shown(field: Any, asked: Parameters) -> object:
    kept = {"true": {"display_value"}, "false": {"value"}, "all": {"display_value", "value"}}[asked.display_value]
    if asked.exclude_reference_link and len(kept) == 1:
        return field[kept.pop()]
    return {key: field[key] for key in sorted(kept if asked.exclude_reference_link else kept | {"link"})}
