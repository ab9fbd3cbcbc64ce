"""A first test for guessed definitions. Its two records are made up, so no one's data goes into version control."""

from collections.abc import Iterator

from scorestream.features.starter.draft import Draft
from scorestream.features.starter.quoting import scalar
from scorestream.features.starter.writing import indicator_name

HEADING = "# `scorestream test` scores each case's rows in a scratch store, and compares. Add cases of your own."

_FIRST, _SECOND, _END = "2025-03-03 09:00", "2025-03-04 09:00", "2025-03-05 09:00"
_SCORES = {"records": [1, 2, 2], "new": [1, 1, 0], "open": [1, 2, 1], "resolved": [0, 0, 1]}
_KEYS = {"boolean": ("true", "false"), "duration": ("1s", "2s")}


def cases_text(drafts: list[Draft]) -> str:
    return "\n".join([HEADING, *(line for draft in drafts if draft.sources for line in _case(draft, drafts))]) + "\n"


def _case(draft: Draft, drafts: list[Draft]) -> Iterator[str]:
    changes = {_FIRST: _row(draft, 0, _FIRST), _SECOND: _row(draft, 1, _SECOND)}
    name, opened = (
        f"Two records of {draft.name} begin",
        [one.where or "" for one in draft.sources if one.name == "open"],
    )
    if opened:
        changes[_END], name = _row(draft, 0, _FIRST, _END), f"{name}, and the first ends"
    yield from ("", f"{name}:", "  now: 2025-03-06 12:00", "  rows:")
    if draft.times.updated_at:
        yield from _rows(f"    {scalar(draft.name)}:", list(changes.values()))
    elif draft.times.created_at and all("period_end" in where for where in opened):
        yield from _rows(f"    {scalar(draft.name)}:", [changes.get(_END, changes[_FIRST]), changes[_SECOND]])
    else:
        yield f"    {scalar(draft.name)}:  # by when they arrive"
        yield from (f"      {time}: [{_record(row)}]" for time, row in changes.items())
    yield "  scores:"
    # A `new` that reads another table's time would need that table's rows.
    for source in (one for one in draft.sources if one.name != "new" or draft.times.created_at):
        yield f"    {indicator_name(draft, source.name, drafts)}: {{2025-03-03 to 2025-03-05: {_SCORES[source.name]}}}"


def _row(draft: Draft, number: int, created: str, ended: str = "") -> dict[str, str]:
    times, state = draft.times, draft.state
    row: dict[str | None, str] = {}
    for name in draft.key.fields:
        kind = draft.fields.get(name, "text")
        row[name] = created if kind in ("date", "datetime") else _KEYS.get(kind, ("1", "2"))[number]
    row |= {times.created_at: created, times.updated_at: ended or created, draft.sequence: str(int(bool(ended)))}
    row |= dict.fromkeys(times.ended_at, ended) | {times.cancelled_at: "" if times.ended_at else ended}
    if state:
        row[state.field] = state.ended_value if ended else state.open_value
    return {name: value for name, value in row.items() if name}


def _rows(key: str, rows: list[dict[str, str]]) -> Iterator[str]:
    """As a table with its columns aligned, or as records where a table cannot hold the names or values."""
    grid = [list(rows[0]), *(list(row.values()) for row in rows)]
    if not all(cell.isprintable() and not set(cell) & set(',;|"{[<') for line in grid for cell in line):
        yield from (key, *(f"      - {_record(row)}" for row in rows))
        return
    widths = [max(map(len, column)) + 2 for column in zip(*grid, strict=True)]
    yield f"{key} |"
    for *cells, last in grid:
        padded = (f"{cell},".ljust(width) for cell, width in zip(cells, widths, strict=False))
        yield f"      {''.join(padded)}{last}".rstrip()


def _record(row: dict[str, str]) -> str:
    pairs = (
        f"{scalar(name)}: {value if value.isalnum() and value != 'null' else scalar(value)}"
        for name, value in row.items()
    )
    return "{" + ", ".join(pairs) + "}"
