"""Takes fields, as text, out of an envelope's rows. It follows dotted paths, references and arrays."""

from collections.abc import Collection, Iterable, Mapping
from functools import reduce
from typing import NamedTuple

import polars as pl

from scorestream.connectors.formats import toast
from scorestream.connectors.formats.envelopes.base import NEW, OLD, Envelope, Readable, Request
from scorestream.connectors.formats.field_names import upstream_names
from scorestream.connectors.formats.jsontext import count_opening_with
from scorestream.connectors.formats.values.fields import NESTED_MARK
from scorestream.connectors.formats.values.logical import scaled
from scorestream.engine.columns import repeated, without
from scorestream.engine.versions import SEPARATOR
from scorestream.model.definitions.table import Table
from scorestream.model.expressions.tree import Type

Path = tuple[str, ...]  # NEW or OLD, then a name for each level

_ELEMENTS = "::elements"  # ends the path to an array that is read as one
_IS_OBJECT = "::is object"  # ends the path to whether a member is an object, and not text that looks like one
_ARRAY = r'(?s)^\[(?:(?:["{\[0-9-]|true|false|null).*)?\]$'  # as Polars writes one
_MEMBERS = ("value", "link", "display_value", "scale")  # of an object that stands for one value


class _Pass(NamedTuple):
    paths: list[Path]
    request: Request
    waiting: set[Path]  # for a later pass


def old(name: str) -> str:
    """The column of a field as it was before the change."""
    return f"{OLD}::{name}"


class CellReader:
    """Gives an envelope's columns, a text column for each of `fields`, and an `old` one for each of `olds`.

    Polars writes an object or array that it reads as a string without escaping it properly, so its parts cannot be
    taken from that text. They come from another pass, which is made only for a batch that has such values.
    In a field that is not a list, nor among the `extras`, that text ends in NESTED_MARK.

    `with_parents` is for a feed in which an object that is null, or unchanged, says so of the fields inside it.
    """

    def __init__(
        self,
        table: Table,
        fields: Mapping[str, Type],
        olds: Collection[str],
        extras: Collection[str],
        *,
        with_parents: bool,
    ) -> None:
        routes = {name: _routes(NEW, name, table.renamed) for name in fields}
        routes |= {old(name): _routes(OLD, name, table.renamed) for name in olds}
        ends = {path: fields[name.removeprefix(old(""))] for name, paths in routes.items() for path in paths}
        self._table, self._routes, self._ends = table, routes, ends
        self._single = {path for name in routes.keys() - extras for path in routes[name] if ends[path] != "list"}
        parents = {path[:size] for path in ends for size in range(2, len(path))} if with_parents else set()
        self._first = self._pass({*ends, *parents})

    def read(self, source: Readable, envelope: Envelope) -> pl.DataFrame:
        found: dict[Path, pl.Series] = {}
        now = self._first
        while True:
            frame = envelope.open(source, now.request)
            found |= _members(frame, now.paths)
            if not (wanted := _deeper(set(now.waiting), now.paths, found, self._ends, self._single)):
                break
            now = self._pass(wanted)
        blank = repeated("", None, pl.String(), frame.height)
        columns = []
        for name, paths in self._routes.items():
            cells = [_cell(path, found, blank, self._ends[path], single=path in self._single) for path in paths]
            columns.append(reduce(pl.Series.fill_null, cells).alias(name))
        return without(frame, NEW, OLD).hstack(columns)

    def _pass(self, wanted: set[Path]) -> _Pass:
        now = sorted(path for path in wanted if not _must_wait(path, wanted))
        return _Pass(now, Request(self._table, _schema(now, NEW), _schema(now, OLD)), wanted.difference(now))


def _routes(side: str, field: str, renamed: Mapping[str, str]) -> list[Path]:
    """A dotted name is a member's own, as in ServiceNow's dot-walked fields, or else a path."""
    names = upstream_names(renamed, field)
    return list(dict.fromkeys(path for name in names for path in ((side, name), (side, *name.split(".")))))


def _must_wait(path: Path, wanted: set[Path]) -> bool:
    """One pass reads a member in one way: as text, else as an array, else as an object."""
    parents = (path[:size] for size in range(2, len(path)))
    return any(other in wanted and other != path for parent in parents for other in (parent, (*parent, _ELEMENTS)))


def _schema(paths: Iterable[Path], side: str) -> dict[str, pl.DataType]:
    return _level([path[1:] for path in paths if path[0] == side]) or {"::none": pl.String()}


def _level(paths: list[Path]) -> dict[str, pl.DataType]:
    schema: dict[str, pl.DataType] = {}
    for name in dict.fromkeys(path[0] for path in paths):
        rests = [path[1:] for path in paths if path[0] == name and len(path) > 1]
        if (_ELEMENTS,) in rests:
            schema[name] = pl.List(pl.String)
        else:
            schema[name] = pl.Struct(_level(rests)) if rests else pl.String()
    return schema


def _members(frame: pl.DataFrame, paths: list[Path]) -> dict[Path, pl.Series]:
    nodes: dict[Path, pl.Series] = {(side,): frame[side] for side in (NEW, OLD)}
    found = {}
    for path in paths:
        member = path[:-1] if path[-1] == _ELEMENTS else path
        for size in range(2, len(member) + 1):
            if member[:size] not in nodes:
                parent = member[: size - 1]
                nodes |= {(*parent, child.name): child for child in nodes[parent].struct.unnest()}
        found[path] = nodes[member]
        if path[-1] == "link":
            found[*path[:-1], _IS_OBJECT] = nodes[path[:-1]].is_not_null()
    return found


def _deeper(
    left: set[Path], read: list[Path], found: Mapping[Path, pl.Series], ends: Mapping[Path, Type], single: set[Path]
) -> set[Path]:
    """What is still worth a pass, now that the values at `read` are known."""
    texts = [path for path in read if path[-1] != _ELEMENTS]
    texts = [path for path in texts if path in ends or any(other[: len(path)] == path for other in left)]
    any_brackets = bool(texts) and _has_brackets(pl.concat(found[path] for path in texts))
    for path in texts:
        cells = found[path]
        has_brackets = any_brackets and _has_brackets(cells)
        if not (has_brackets and (count_opening_with(cells, '{"') or (cells == "{}").any())):
            left = {other for other in left if other[: len(path)] != path}
        elif path in ends:
            left |= {(*path, member) for member in _MEMBERS}.difference(found)
        if has_brackets and (ends.get(path) == "list" or (path in single and cells.str.contains(_ARRAY).any())):
            left.add((*path, _ELEMENTS))
    return left


def _has_brackets(cells: pl.Series) -> bool:
    return bool(count_opening_with(cells, "{") or count_opening_with(cells, "["))


def _cell(path: Path, found: Mapping[Path, pl.Series], blank: pl.Series, type: Type, *, single: bool) -> pl.Series:
    cell = found.get(path, blank)
    for size in range(2, len(path)):
        if path[:size] in found:
            parent = found[path[:size]]
            cell = cell.set(parent == "", "").set(toast.is_placeholder(parent) & cell.is_null(), toast.TEXT)
    if (elements := found.get((*path, _ELEMENTS))) is not None:
        if type == "list":
            cell = (elements.list.join(SEPARATOR) + SEPARATOR).fill_null(cell)
        else:
            cell = (cell + NESTED_MARK).zip_with(elements.is_not_null(), cell)
    if (*path, "link") in found:
        value, link, label, scale = (found.get((*path, member), blank) for member in _MEMBERS)
        # With display values only, a reference has no `value`, and its sys_id ends the link.
        referenced = value.fill_null(link.str.extract("([^/]*)$")).fill_null(label).fill_null("")
        is_reference = link.is_not_null() | label.is_not_null() | _is_bare_reference(cell, value)
        if single:
            cell = (cell + NESTED_MARK).zip_with(found[*path, _IS_OBJECT], cell)
        cell = referenced.zip_with(is_reference, cell)
        if scale.null_count() < len(scale):  # Debezium's VariableScaleDecimal
            cell = scaled(value, scale).fill_null(cell)
    return cell


def _is_bare_reference(cells: pl.Series, value: pl.Series) -> pl.Series:
    """An object with no link or label, and no other member than `value`."""
    null = '"(?:link|display_value|value)": null'
    empty = cells.str.contains(rf"^\{{(?:{null}(?:, )?)+\}}$")
    valued = cells.str.contains(rf'^\{{(?:{null}, )*"value": (?:"[^"]*"|[0-9]+)(?:, {null})*\}}$') & value.is_not_null()
    return (empty | valued).fill_null(False)
