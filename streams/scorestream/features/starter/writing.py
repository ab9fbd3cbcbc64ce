"""Starting definitions as YAML that people go on to edit, with a comment on every guess."""

import re
from collections.abc import Iterator
from typing import Any

from scorestream.cluster_names import DEFAULT
from scorestream.features.starter.draft import Draft
from scorestream.features.starter.names import COLUMNS_OF_SCORES, identifier, unused
from scorestream.features.starter.quoting import comment, one_or_more, scalar, sequence, sql_name

_WRAPPING = re.compile(r"^(fields|properties|attributes|data)\.|^(\w+)\.(?=\2)|\.(display_value|name)$")
_SETTINGS = {
    "date_order": "of day, month and year",
    "locale": "the language of the months' names",
    "epoch_unit": "from the size of the numbers",
    "decimal_mark": "from the sample's numbers",
    "list_separator": "between the items of a list",
    "null_values": "found among dates or numbers",
}


def definitions_text(drafts: list[Draft], encoding: str) -> str:
    lines = [
        comment(f"Guessed from {one.sample.origin}. Rows in the sample: {one.typing.cells.height:,}.") for one in drafts
    ]
    lines += ["# Go through each guess, then run `scorestream check` and `scorestream test`."]
    lines += [comment(f"CHECK: {doubt}.") for doubt in doubts(drafts)]
    lines += ["", _guess("timezone: UTC", "periods are cut here"), "", "tables:"]
    for draft in drafts:
        lines += [f"  {scalar(draft.name)}:", *(f"    {line}" for line in _table(draft, encoding))]
    lines += ["", "sources:", *(f"  {line}" for draft in drafts for line in _sources(draft, drafts))]
    names = breakdown_names(drafts)
    if names:
        lines += ["", _guess("breakdowns:", "fields with few values")]
        lines += [f"  {scalar(name)}: {{value: {scalar(value)}}}" for value, name in names.items()]
    lines += ["", "indicators:"]
    for draft in drafts:
        own = [names[_value(draft, path)] for path in draft.breakdowns]
        listed = f", breakdowns: {sequence(own)}" if own else ""
        for name in (indicator_name(draft, source.name, drafts) for source in draft.sources):
            lines.append(f"  {name}: {{source: {name}, aggregate: count{listed}}}")
    if counted := [draft for draft in drafts if draft.sources]:
        lines += ["", "dashboards:", *(f"  {line}" for draft in counted for line in _dashboard(draft, drafts))]
    return "\n".join(lines) + "\n"


def doubts(drafts: list[Draft]) -> list[str]:
    return [f"{draft.name}: {doubt}" if len(drafts) > 1 else doubt for draft in drafts for doubt in draft.doubts]


def indicator_name(draft: Draft, source: str, drafts: list[Draft]) -> str:
    """It has its table's name only where several tables are counted."""
    return f"{draft.name}_{source}" if sum(bool(one.sources) for one in drafts) > 1 else source


def breakdown_names(drafts: list[Draft]) -> dict[str, str]:
    """By the expression, since one breakdown serves all the tables that have its field."""
    names: dict[str, str] = {}
    for draft in drafts:
        for path in draft.breakdowns:
            name = identifier(_WRAPPING.sub("", path), "element")
            name = f"{draft.name}_{name}" if name in COLUMNS_OF_SCORES else name
            names.setdefault(_value(draft, path), unused(name, names.values()))
    return names


def _value(draft: Draft, path: str) -> str:
    reference, _, rest = path.partition(".")
    return f"{sql_name(reference)}.{sql_name(rest)}" if reference in draft.references else sql_name(path)


def _table(draft: Draft, encoding: str) -> Iterator[str]:
    sample, times, key = draft.sample, draft.times, draft.key
    topics = f"topics: {sequence([sample.topic or draft.name])}"
    yield topics if sample.topic else _guess(topics, "where `produce` sends and `run` reads")
    if sample.cluster != DEFAULT:
        yield f"clusters: [{sample.cluster}]"
    yield _guess(f"envelope: {_setting(sample.envelope)}", "from the shape of the records")
    if len(sample.tables) > 1:
        yield _guess(f"upstream_table: {scalar(sample.tables[0])}", f"the commonest of {len(sample.tables)} tables")
    yield _guess(f"key: {one_or_more(key.fields)}", key.reason)
    for setting, name, reason in (
        ("updated_at", times.updated_at, "orders a record's versions"),
        ("sequence", draft.sequence, "settles equal times"),
        ("created_at", times.created_at, "a record counts from here"),
    ):
        if name:
            yield _guess(f"{setting}: {scalar(name)}", reason)
    if sample.is_from_database:
        yield "# The feed orders the changes. A column such as updated_at can disagree with the order of commits."
    elif not times.updated_at:
        yield "# With no updated_at, a change is dated by its message, or by when its file is loaded."
    if "datetime" in draft.fields.values():
        yield _guess("timezone: UTC", "of times that carry no zone")
    for setting, reason in _SETTINGS.items():
        if value := draft.typing.settings.get(setting):
            is_unsure = setting == "date_order" and not draft.typing.is_order_sure
            yield _guess(f"{setting}: {_setting(value)}", "CHECK: the sample fits another too" if is_unsure else reason)
    if encoding != "utf-8" and sample.paths:
        yield f"encoding: {scalar(encoding)}"
    implied = {times.updated_at: "datetime", times.created_at: "datetime", draft.sequence: "integer"}
    if declared := {name: kind for name, kind in draft.fields.items() if kind != implied.get(name, "text")}:
        yield _guess("fields:", f"from the {'schema' if sample.types else 'values'}; any other field is text")
        yield from (f"  {scalar(name)}: {kind}" for name, kind in declared.items())
    if draft.references:
        yield _guess("references:", "these fields hold the other table's keys")
        for name, (table, fields) in draft.references.items():
            yield f"  {scalar(name)}: {{table: {scalar(table)}, field: {one_or_more(fields)}}}"


def _setting(value: str | list[str] | dict[str, Any]) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{scalar(name)}: {_setting(one)}" for name, one in value.items() if one) + "}"
    return sequence(value) if isinstance(value, list) else scalar(value)


def _sources(draft: Draft, drafts: list[Draft]) -> Iterator[str]:
    for source in draft.sources:
        yield f"{indicator_name(draft, source.name, drafts)}:"
        yield f"  table: {scalar(draft.name)}"
        if source.where:
            yield _guess(f"  where: {scalar(source.where, alone=True)}", source.reason)
        if source.complete_from:
            yield _guess(f"  complete_from: {source.complete_from}", "the sample shows each record only as it was then")


def _dashboard(draft: Draft, drafts: list[Draft]) -> Iterator[str]:
    """A weekly review: the figures, what came and went, and where the backlog is."""
    names = {source.name: indicator_name(draft, source.name, drafts) for source in draft.sources}
    figures = [names[name] for name in ("open", "new", "resolved", "records") if name in names][:3]
    flows = [names[name] for name in ("new", "resolved") if name in names]
    main, known = figures[0], breakdown_names(drafts)
    # An export has only each record's last state, which says nothing of an earlier week's backlog.
    paths = [path for path in draft.breakdowns if not draft.state or path != draft.state.field]
    breakdowns = [known[_value(draft, path)] for path in paths or draft.breakdowns]
    by = list(map(scalar, breakdowns))
    tiles = [f"indicator: {name}" for name in figures]
    tiles += [f"indicator: {sequence(flows or [main])}, show: line"]
    tiles += [f"indicator: {main}, by: {name}, show: stacked" for name in by[:1]]
    tiles += [f"indicator: {main}, by: {name}, show: leaderboard" for name in by[1:2]]
    tiles += [f"indicator: {main}, by: {name}, show: bars" for name in by[2:]]
    tiles += [f"indicator: {main}, by: [{name}, {by[0]}], show: heat_map" for name in by[1:2]]
    tiles += [f"indicator: {sequence(figures)}, by: {name}, show: table" for name in by[:1]]
    tiles += [f"indicator: {main}, show: records"]
    is_alone = names["records"] == "records"
    yield f"{'review' if is_alone else scalar(draft.name)}:"
    yield f"  title: {scalar('Weekly review' if is_alone else f'Weekly review of {draft.name}')}"
    yield "  frequency: weekly"
    if breakdowns:
        yield f"  filters: {sequence(breakdowns[:3])}"
    yield "  tiles:"
    yield from (f"    - {{{tile}}}" for tile in tiles)


def _guess(line: str, reason: str) -> str:
    return f"{line}  # guess: {reason}"
