"""The SQL views over the reports. Their names and columns are public: add to them, and change nothing."""

from typing import NamedTuple

import sqlalchemy as sa

from scorestream.storage.reports import SHARED, WITHDRAWN, Subject


class _Dialect(NamedTuple):
    """Each is a template for one argument."""

    time: str
    parts: str  # of a report's cells, as a table with the column `value`
    members: str  # of a JSON object, as a table with `key` and `value`
    total: str  # the one cell of a report without breakdowns
    number: str  # of a cell, which for an average is a string with the value and the count
    records: str  # that count


# An element that holds NUL would fail the whole query on PostgreSQL, and be cut short on SQLite.
_CELLS = r"replace(coalesce(s.cells, r.cells), '\u0000', '\ufffd')"
_SHARING = " AND ".join(
    [
        f"r.size > 0 AND r.cells = '{SHARED}'",
        *(f"s.{name} = r.{name}" for name in Subject._fields),
        "r.period_start BETWEEN s.first_start AND s.period_start",
    ]
)

_DIALECTS = {
    "postgresql": _Dialect(
        time="to_timestamp({} / 1000000)",
        parts="json_array_elements({}::json)",
        members="json_each({})",
        total="({}::json -> 0)",
        number="split_part({} #>> '{{}}', ' ', 1)::double precision",
        records="nullif(split_part({} #>> '{{}}', ' ', 2), '')::bigint",
    ),
    "sqlite": _Dialect(
        time="datetime({} / 1000000, 'unixepoch')",
        parts="json_each({})",
        members="json_each({})",
        total="json_extract({}, '$[0]')",
        number="CAST({} AS REAL)",  # it reads as far as the space
        records="CAST(substr({0}, nullif(instr({0}, ' '), 0)) AS INTEGER)",
    ),
}


def definitions(dialect: str) -> dict[str, str]:
    """Each view's query, by name."""
    sql = _DIALECTS[dialect]

    def view(prefixes: tuple[str, ...], condition: str) -> str:
        columns = [
            "r.indicator, i.title, i.unit, i.frequency, r.domain, r.period",
            f"{sql.time.format('r.period_start')} AS period_start, {sql.time.format('r.period_end')} AS period_end",
        ]
        tables = ["reports r JOIN reported_indicators i ON i.indicator = r.indicator"]
        tables.append("LEFT JOIN reported_notes n ON n.indicator = r.indicator")
        held, above = sql.total.format("r.cells"), "part"
        if prefixes:
            tables.append(f"LEFT JOIN shared_cells s ON {_SHARING}")
            tables.append(f"LEFT JOIN {sql.parts.format(_CELLS)} part ON true")
        for prefix in prefixes:
            cell, named = f"{prefix}cell", f"{prefix}named"
            columns.append(f"r.{prefix}breakdown, nullif({cell}.key, '') AS {prefix}element")
            columns.append(f"coalesce({named}.label, {cell}.key) AS {prefix}label")
            tables.append(f"LEFT JOIN {sql.members.format(f'{above}.value')} {cell} ON true")
            same = f"{named}.breakdown = r.{prefix}breakdown AND {named}.element = {cell}.key"
            tables.append(f"LEFT JOIN reported_labels {named} ON {same}")
            held, above = f"{cell}.value", cell
        value, count = sql.number.format(held), sql.records.format(held)
        columns.append(f"{value} AS value, r.status, r.reason, n.notes")
        columns.append(f"{value} * {count} AS value_sum, {count} AS value_count")
        return f"SELECT {', '.join(columns)} FROM {' '.join(tables)} WHERE {condition} AND r.status <> '{WITHDRAWN}'"

    return {
        "indicator_scores": view((), "r.breakdown = '' AND r.second_breakdown = ''"),
        "breakdown_scores": view(("",), "r.breakdown <> '' AND r.second_breakdown = ''"),
        "matrix_scores": view(("", "second_"), "r.second_breakdown <> ''"),
    }


def create(connection: sa.Connection) -> None:
    """Or replaces them, after any migration. On PostgreSQL their grants, and users' views over them, stay."""
    dialect = connection.dialect.name
    for name, query in definitions(dialect).items():
        if dialect == "sqlite":
            connection.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
        connection.exec_driver_sql(f"CREATE {'' if dialect == 'sqlite' else 'OR REPLACE '}VIEW {name} AS {query}")
