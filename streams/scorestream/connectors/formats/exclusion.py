"""A batch without the fields that its table excludes, so that they reach neither the store nor a topic."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import orjson
import polars as pl

from scorestream.connectors.formats import cloudevents
from scorestream.connectors.formats import faults as causes
from scorestream.connectors.formats.batches import RAGGED, Headers, Messages, Rows
from scorestream.connectors.formats.envelopes import ENVELOPES, salesforce
from scorestream.connectors.formats.excluded_members import AUDITED_FIELD, AUDITED_VALUES, ExcludedMembers
from scorestream.connectors.formats.faults import Unreadable
from scorestream.connectors.formats.framings import renamed_fault
from scorestream.connectors.formats.headers import LOADED, NEW_KEY_HEADER, OLD_KEY_HEADER
from scorestream.connectors.formats.jsontext import dumps_exactly, loads_exactly
from scorestream.connectors.formats.keys import as_record, without_binary_integer
from scorestream.connectors.formats.registry import AS_JSON, FRAMES, Registry
from scorestream.model.definitions.table import Table

_WITHHELD = b"scorestream.withheld: "  # then a cause and a reason, in place of a message that cannot be parsed
_INEXACT = r"[0-9][.eE][0-9eE+-]+\s*[,}\]]|[0-9]{19}|-0\s*[,}\]]"  # numbers that orjson would spell anew
_READ_HEADERS = {LOADED, *(name for envelope in ENVELOPES.values() for name in envelope.headers)}


class _Unparsed(Exception):
    """Has a cause, and a reason that quotes nothing of the message."""


class Exclusion:
    def __init__(self, table: Table, kept: Iterable[str], registry: Registry) -> None:
        self._table, self._registry = table, registry
        self._members = ExcludedMembers(table, kept)

    def of_rows(self, batch: Rows) -> Rows:
        cells = batch.cells.drop(name for name in batch.cells.columns if self._members.goes_whole(name))
        for name in filter(self._members.covers, cells.columns):
            left = {cell: self._members.left_of(name, cell) for cell in cells[name].drop_nulls().unique()}
            cells = cells.with_columns(pl.col(name).replace_strict(left, default=None, return_dtype=pl.String))
        if RAGGED in cells:
            withheld = _withheld(causes.RAGGED_ROW, "it has more or fewer cells than the header").decode()
            cells = cells.with_columns(pl.when(pl.col(RAGGED).is_not_null()).then(pl.lit(withheld)).alias(RAGGED))
        if self._table.envelope == "sys_audit" and AUDITED_FIELD in cells:
            names = list(filter(self._members.covers, cells[AUDITED_FIELD].drop_nulls().unique()))
            others = ~pl.col(AUDITED_FIELD).is_in(names).fill_null(False)
            cells = cells.with_columns(pl.when(others).then(name) for name in AUDITED_VALUES if name in cells)
        return replace(batch, cells=cells)

    def of_messages(self, batch: Messages) -> Messages:
        self._registry.forget_failures()
        given = pl.Series(batch.values, dtype=pl.Binary)
        values = given.to_list()
        keys = list(batch.keys or [None] * len(values))
        headers = list(map(_read_headers, batch.headers or [None] * len(values)))
        for index, (value, exact) in enumerate(zip(values, _may_be_inexact(given), strict=True)):
            keyed = False
            try:
                if value is not None:
                    values[index], keyed = self._cleared(value, exact)
            except _Unparsed as error:
                cause, reason = error.args
                fault = renamed_fault(cause, reason, value, batch.headers[index] if batch.headers else None)
                values[index] = value if value.startswith(_WITHHELD) else _withheld(*fault)
                keys[index] = headers[index] = None
            if (key := keys[index]) is not None:
                # Beside a row, a key is not needed, and may be anything that its producer partitions by.
                keys[index] = self._key(key) if not keyed else key if key in values[index] else None
        return replace(
            batch,
            values=values,
            keys=batch.keys and keys,
            headers=batch.headers and headers,
            without=self._table.exclude,
        )

    def _cleared(self, value: bytes, exact: bool) -> tuple[bytes, bool]:
        """The message without the fields, and whether it has a row with the table's key."""
        if len(value) > causes.MAX_BYTES:
            raise _Unparsed(causes.TOO_LARGE, causes.too_large_reason(len(value)))
        frame = b""
        if value[:1] in FRAMES:
            try:
                frame, _, value = self._registry.read(value)
            except Unreadable as error:
                raise _Unparsed(causes.NO_SCHEMA, str(error)) from None
            frame, exact = AS_JSON + frame, True
        try:
            message = _loads(value, exact)
            if not isinstance(message, dict):
                raise _Unparsed(causes.NOT_JSON, "it is not a JSON object")
            # These two are kept in a plainer form, since their own would hide a field or shift without it.
            if cloudevents.OPERATION in message:
                return self._cleared(cloudevents.as_debezium(_loads(value, True), self._registry), True)
            if salesforce.HEADER.encode() in value:
                message = salesforce.unwrapped(message)
            keyed = self._members.remove(message)
            return frame + dumps_exactly(message), keyed
        except Unreadable as error:
            raise _Unparsed(causes.NO_SCHEMA, str(error)) from None
        except UnicodeDecodeError:
            raise _Unparsed(causes.NOT_JSON, "it is not UTF-8 text") from None
        except ValueError as error:
            raise _Unparsed(causes.NOT_JSON, f"it is not valid JSON: {error}" if value else "it is empty") from None
        except RecursionError:
            raise _Unparsed(causes.NOT_JSON, "it is nested too deeply") from None

    def _key(self, key: bytes) -> bytes | None:
        """A key that has to name its record, less any excluded members."""
        key = without_binary_integer(key, self._table) or b""
        if key.startswith(b"Struct{"):
            key = as_record(key.decode(errors="replace"), self._table).encode()
        if key[:1] not in FRAMES and not (key.lstrip().startswith(b"{") and b":" in key):
            return key
        try:
            return self._cleared(key.replace(b'"pk.', b'"') if self._table.envelope == "maxwell" else key, True)[0]
        except _Unparsed as error:
            # A framed key may be one bare value, which is then the record's key.
            return key if key[:1] in FRAMES and error.args[0] == causes.NOT_JSON else None


def why_withheld(value: bytes | None) -> tuple[str, str] | None:
    """The cause and reason, if the value stands for a message that could not be parsed."""
    if value is None or not value.startswith(_WITHHELD):
        return None
    cause, _, reason = value.removeprefix(_WITHHELD).decode(errors="replace").partition(": ")
    return cause, reason


def _withheld(cause: str, reason: str) -> bytes:
    return _WITHHELD + f"{cause}: {reason}; it was not kept, because the table excludes fields".encode()


def _may_be_inexact(values: pl.Series) -> list[bool]:
    try:
        return values.cast(pl.String).str.contains(_INEXACT).to_list()
    except pl.exceptions.ComputeError:
        return [True] * len(values)


def _loads(value: bytes, exact: bool) -> Any:
    if not exact:
        try:
            return orjson.loads(value)
        except orjson.JSONDecodeError:
            pass
    return loads_exactly(value.decode().lstrip("\ufeff \t\r\n"))


def _read_headers(headers: Headers | None) -> Headers | None:
    """Those that bear on a change. Any other may be a copy of a field, as the keys in Debezium's two are."""
    return headers and [
        (name, value if name in _READ_HEADERS else b"")
        for name, value in headers
        if name in _READ_HEADERS or name in (OLD_KEY_HEADER, NEW_KEY_HEADER)
    ]
