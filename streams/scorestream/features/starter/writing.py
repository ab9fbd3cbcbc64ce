"""Starting definitions as YAML that people go on to edit, with a comment on every guess."""

import json
import re
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path

from sqlglot import Tokenizer

from scorestream.errors import ScorestreamError
from scorestream.features.starter.roles import Roles, guess_roles
from scorestream.features.starter.sample import Sample
from scorestream.features.starter.types import Typing, guess_types

_PLAIN = re.compile(r"(?!(true|false|null|yes|no|on|off)$)[a-z_][\w.-]*( [\w.<>=(),-]+)*", re.ASCII | re.IGNORECASE)
_SQL_WORDS = {"PERIOD_START", "PERIOD_END", "AS_OF", "CHANGED_AT", "PREVIOUS_CHANGED_AT", *Tokenizer.KEYWORDS}
COLUMNS_OF_SCORES = ("period", "value", "status")


def example() -> str:
    return files(__package__).joinpath("example.yaml").read_text(encoding="utf-8")


def refuse_existing(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise ScorestreamError(f"{path} exists and is left as it is; name another file with --config")


def write_new(path: Path, text: str) -> None:
    """Never overwrites."""
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise ScorestreamError(f"cannot write {path}: {error.strerror}") from None


def definitions_for(sample: Sample, encoding: str = "utf-8") -> str:
    typing = guess_types(sample)
    roles = guess_roles(sample, typing.cells, typing.types)
    table = identifier(sample.name, "record")
    breakdowns = {identifier(name.removesuffix(".display_value"), "element"): name for name in roles.breakdowns}
    breakdowns = {f"{table}_{name}" if name in COLUMNS_OF_SCORES else name: of for name, of in breakdowns.items()}
    sources = list(_sources(roles))
    listed = f", breakdowns: {_list(breakdowns)}" if breakdowns else ""

    lines = [
        f"# Guessed from {ascii(sample.origin)[1:-1]}. Records in the sample: {sample.cells.height:,}.",
        "# Go through each guess, then run `scorestream check`.",
        "",
        _guess("timezone: UTC", "periods are cut here"),
        "",
        "tables:",
        f"  {_scalar(table)}:",
        *(f"    {line}" for line in _table(sample, table, typing, roles, encoding)),
        "",
        "sources:",
    ]
    for name, condition, reason in sources:
        lines += [f"  {name}:", f"    table: {_scalar(table)}"]
        lines += [_guess(f"    where: {_scalar(condition, alone=True)}", reason)] if condition else []
    if breakdowns:
        lines += ["", _guess("breakdowns:", "fields with few values")]
        lines += [f"  {_scalar(name)}: {{value: {_scalar(sql_name(of))}}}" for name, of in breakdowns.items()]
    lines += ["", "indicators:"]
    lines += [f"  {name}: {{source: {name}, aggregate: count{listed}}}" for name, _, _ in sources]
    return "\n".join(lines) + "\n"


def _table(sample: Sample, table: str, typing: Typing, roles: Roles, encoding: str) -> Iterator[str]:
    topics = f"topics: {_list([sample.topic or table])}"
    yield topics if sample.topic else _guess(topics, "where `produce` sends and `run` reads")
    yield _guess(f"envelope: {sample.envelope}", "from the shape of the records")
    if len(sample.tables) > 1:
        yield _guess(f"upstream_table: {_scalar(sample.tables[0])}", f"the commonest of {len(sample.tables)} tables")
    yield _guess(f"key: {_list(roles.key) if len(roles.key) > 1 else _scalar(roles.key[0])}", roles.key_reason)
    for setting, name, reason in (
        ("updated_at", roles.updated_at, "orders a record's versions"),
        ("sequence", roles.sequence, "settles equal times"),
        ("created_at", roles.created_at, "a record counts from here"),
    ):
        if name:
            yield _guess(f"{setting}: {_scalar(name)}", reason)
    if not roles.updated_at and sample.envelope == "plain":
        yield "# With no updated_at, a change is dated by its message, or by when its file is loaded."
    if {"datetime"} & set(typing.types.values()):
        yield _guess("timezone: UTC", "of times that carry no zone")
    if typing.date_order:
        reason = "the sample's dates fit no other" if typing.is_order_sure else "CHECK: the sample fits mdy and dmy"
        yield _guess(f"date_order: {typing.date_order}", reason)
    if typing.epoch_units:
        units = ", ".join(f"{_scalar(name)}: {unit}" for name, unit in typing.epoch_units.items())
        yield _guess(f"epoch_unit: {{{units}}}", "from the size of the numbers")
    if typing.decimal_mark:
        yield _guess(f'decimal_mark: "{typing.decimal_mark}"', "from the sample's numbers")
    if encoding != "utf-8":
        yield f"encoding: {_scalar(encoding)}"
    if typing.null_values:
        yield _guess(f"null_values: {_list(typing.null_values)}", "found among dates or numbers")
    implied = {*roles.key, roles.sequence, *roles.breakdowns}
    implied |= {name for name in (roles.updated_at, roles.created_at) if typing.types.get(name or "") == "datetime"}
    if declared := {name: kind for name, kind in typing.types.items() if name not in implied or kind == "list"}:
        yield _guess("fields:", "every value in the sample fits; any other field is text")
        yield from (f"  {_scalar(name)}: {kind}" for name, kind in declared.items())


def _sources(roles: Roles) -> Iterator[tuple[str, str | None, str]]:
    """The name, condition and reason of each."""
    yield "records", None, ""
    ends = [sql_name(name) for name in roles.ended_at]
    end = f"coalesce({', '.join(ends)})" if len(ends) > 1 else "".join(ends)
    if roles.created_at:
        yield "new", _within_period(sql_name(roles.created_at)), "created in the period"
    caveat = "" if roles.has_history else "; with one row a record, past periods see only the latest state"
    if roles.state and (roles.has_history or not end):
        states = ", ".join("'" + state.replace("'", "''") + "'" for state in roles.ended_states)
        yield "open", f"{sql_name(roles.state)} NOT IN ({states})", f"these states end a record{caveat}"
    elif end:
        yield "open", f"{end} IS NULL OR {end} >= period_end", "not resolved by the period's end"
    elif roles.active:
        yield "open", f"{sql_name(roles.active)} = TRUE", f"still active{caveat}"
    if ends:
        yield "resolved", _within_period(end), "resolved in the period"


def _within_period(time: str) -> str:
    return f"{time} >= period_start AND {time} < period_end"


def _guess(line: str, reason: str) -> str:
    return f"{line}  # guess: {reason}"


def identifier(name: str, fallback: str) -> str:
    return re.sub(r"^[\d_]+", "", re.sub(r"[^a-z0-9]+", "_", name.lower())).rstrip("_")[:60] or fallback


def sql_name(name: str) -> str:
    is_bare = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name.upper() not in _SQL_WORDS
    return name if is_bare else '"' + name.replace('"', '""') + '"'


def _scalar(text: str, *, alone: bool = False) -> str:
    """`alone` is outside brackets and braces, where a comma needs no quotes."""
    if _PLAIN.fullmatch(text) and (alone or "," not in text):
        return text
    if not text.isprintable():
        return json.dumps(text)
    return f"'{text}'" if "'" not in text else json.dumps(text, ensure_ascii=False)


def _list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(_scalar, texts))}]"
