"""Prints scores as a table with trends, as CSV or as JSON."""

from collections import defaultdict
from collections.abc import Sequence

from scorestream.cli.output import Figure, Format, note, print_json, print_rows
from scorestream.model.definitions.indicator import Indicator
from scorestream.query.query import Query
from scorestream.query.rows import Element, Row, flat_table, formatted, reasons_in_words, sparkline

_MOST_BARS = 60
_MOST_LINES = 20  # of trends, and of reasons


def print_scores(
    indicator: Indicator, query: Query, rows: Sequence[Row], notes: Sequence[str], form: Format, trends: bool = True
) -> None:
    if form == Format.json:
        print_json([row.as_document(query.by) | ({"notes": notes} if notes else {}) for row in rows])
    elif form == Format.csv:
        print_rows(*flat_table(query.by, rows), form)
        lines = reasons_in_words(rows)
        note(*lines[:_MOST_LINES])
        if len(lines) > _MOST_LINES:
            note(f"and {len(lines) - _MOST_LINES:,} more; the table and JSON give every reason")
    elif rows:
        columns = ["period", *query.by, "value", "status", *["reason"] * any(row.reason for row in rows)]
        cells = [(r.name, *(e.label for e in r.elements), Figure(r.formatted), r.status, r.reason) for r in rows]
        print_rows(columns, [row[: len(columns)] for row in cells])
        if trends:
            _print_trends(indicator, query, rows)
    note(*notes)


def _print_trends(indicator: Indicator, query: Query, rows: Sequence[Row]) -> None:
    lines: dict[tuple[Element, ...], dict[int, float]] = defaultdict(dict)
    for row in rows:
        if row.value is not None:
            lines[row.elements][row.period] = row.value
    periods = range(rows[0].period, rows[-1].period + 1)
    if len(periods) < 2 or not 0 < len(lines) <= _MOST_LINES:
        return
    print()
    trends = [
        (
            *(element.label for element in elements),
            sparkline([values.get(period) for period in periods], _MOST_BARS),
            *(Figure(formatted(indicator, pick(values.values()))) for pick in (min, max)),
        )
        for elements, values in sorted(lines.items(), key=lambda line: [element.value is None for element in line[0]])
    ]
    print_rows([*query.by, "trend", "low", "high"], trends)
