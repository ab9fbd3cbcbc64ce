"""Turns messages' bytes into JSON texts, without the schemas that came with them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

import orjson
import polars as pl

from scorestream.connectors.formats import cloudevents, jsontext
from scorestream.connectors.formats.batches import Headers, Values
from scorestream.connectors.formats.faults import (
    BAD_ENVELOPE,
    MAX_BYTES,
    NO_SCHEMA,
    NOT_JSON,
    TOO_LARGE,
    Faults,
    Unreadable,
    shown,
    too_large_reason,
)
from scorestream.connectors.formats.jsontext import count_opening_with, opens_with
from scorestream.connectors.formats.registry import FRAMES, Registry
from scorestream.connectors.formats.values.logical import Layout, Logical, layout_of

INDEX = "::index"  # a message's position in its batch
NO_INDEXES = pl.Series(dtype=pl.UInt32)

_WRAPPED = r'^\{\s*(?:"schema"\s*:\s*[{n]|"payload"\s*:)'
_FALSE = pl.Series([False])
_PAYLOAD = '"payload":'
_PAST_FRAMES = pl.Series([b"\t"])  # a message that is framed by a Schema Registry starts with a lower byte


@dataclass(frozen=True)
class Declared:
    """What a schema says of the fields that are kept."""

    logical: frozenset[tuple[str, Logical]] = frozenset()
    lacking: frozenset[str] | None = None  # None without a schema


class _Screen(NamedTuple):
    texts: pl.Series
    unmatched: frozenset[str]


@dataclass(frozen=True)
class Documents:
    """Texts whose schemas agree on the fields that are kept. A null text is a tombstone's."""

    indexes: pl.Series
    texts: pl.Series
    faults: Faults
    declared: Declared = Declared()
    headers: Sequence[Headers | None] | None = None  # of the batch's messages, by index
    screen: _Screen | None = None

    def read(self, schema: jsontext.Schema) -> pl.DataFrame:
        """INDEX and these members of each text; nulls for a text that is rejected."""
        frame, errors = jsontext.parse(self.texts.fill_null("{}") if self.texts.has_nulls() else self.texts, schema)
        for position, error in errors.items():
            self.faults.add(self.indexes[position], NOT_JSON, error)
        return frame.hstack([self.indexes])

    def screened(self, patterns: tuple[str, ...]) -> "Documents":
        """Looks for all the patterns in one query, which spares later searches for those that no text matches."""
        found = self.texts.to_frame().select_seq(_searches(patterns)).get_columns()
        return replace(self, screen=_Screen(self.texts, frozenset(one.name for one in found if not one.any())))

    def has_match(self, pattern: str) -> bool:
        return not self._is_ruled_out(pattern) and self.texts.str.contains(pattern).any()

    def mentions(self, text: str) -> bool:
        return self.has_match(pl.escape_regex(text))

    def matches(self, pattern: str) -> pl.Series:
        if self._is_ruled_out(pattern):
            return _FALSE.new_from_index(0, len(self.texts))
        return self.texts.str.contains(pattern).fill_null(False)

    def _is_ruled_out(self, pattern: str) -> bool:
        """A screen says nothing of texts that have been replaced since."""
        return self.screen is not None and self.screen.texts is self.texts and pattern in self.screen.unmatched

    def translated(self, pattern: str, translate: Callable[[dict[str, Any]], list[dict[str, Any]]]) -> "Documents":
        """With each message that matches replaced by those that `translate` makes of it, which share its index."""
        hits = self.matches(pattern)
        if not hits.any():
            return self
        indexes, texts = [], []
        for index, text in zip(self.indexes.filter(hits).to_list(), self.texts.filter(hits).to_list(), strict=True):
            try:
                made = [jsontext.dumps_exactly(one).decode() for one in translate(jsontext.loads_exactly(text))]
            except (ValueError, RecursionError):
                made = [text]  # to be rejected with the other invalid texts
            except Unreadable as error:
                self.faults.add(index, BAD_ENVELOPE, str(error))
                made = []
            indexes += [index] * len(made)
            texts += made
        return replace(
            self,
            indexes=self.indexes.filter(~hits).append(pl.Series(INDEX, indexes, pl.UInt32)),
            texts=self.texts.filter(~hits).append(pl.Series(texts, dtype=pl.String)),
        )

    def filter(self, mask: pl.Series) -> "Documents":
        return replace(self, indexes=self.indexes.filter(mask), texts=self.texts.filter(mask))

    def rewrite(self, names: Collection[str] | None, value: str, replacement: str) -> "Documents":
        """Replaces what matches `value` in the members with these names, or in all. `$2` is its first group."""
        if names is not None and not names:
            return self
        # A quote that is not escaped and has a colon after it ends a member's name.
        name = r'[^"\\]+' if names is None else "|".join(pl.escape_regex(name) for name in sorted(names))
        member = rf'(?:{name})"\s*:\s*'
        hits = self.texts.str.contains(member + value).arg_true()  # quicker without the opening quote
        if hits.is_empty():
            return self
        rewritten = self.texts.gather(hits).str.replace_all(f'("{member}){value}', "${1}" + replacement)
        return replace(self, texts=self.texts.clone().scatter(hits, rewritten))

    def objects(self) -> "Documents":
        """Rejects what is not an object, and puts each text on one line."""
        documents = self
        if count_opening_with(self.texts, "{") < self.texts.count():
            others = ~opens_with(self.texts, "{").fill_null(True)
            for index, text in zip(self.indexes.filter(others), self.texts.filter(others), strict=True):
                self.faults.add(index, NOT_JSON, f"it is not a JSON object: {shown(text)}" if text else "it is empty")
            documents = self.filter(~others)
        if not documents.mentions("\n"):
            return documents
        # A carriage return is, like a line feed, space between values and an error inside a string.
        return replace(documents, texts=documents.texts.str.replace_all("\n", "\r", literal=True))


@cache
def _searches(patterns: tuple[str, ...]) -> list[pl.Expr]:
    return [pl.first().str.contains(pattern).alias(pattern) for pattern in patterns]


Narrow = Callable[[Layout], Declared]


def open_messages(
    values: Values, faults: Faults, registry: Registry, narrow: Narrow, *, unwrap: bool
) -> list[Documents]:
    """The values as texts, grouped by what `narrow` picks from their schemas."""
    binary = pl.Series(values, dtype=pl.Binary)
    indexes = pl.int_range(len(binary), dtype=pl.UInt32, eager=True).alias(INDEX)
    return _opened(indexes, binary, faults, registry, narrow, unwrap=unwrap)


def without_cloud_events(documents: Documents, registry: Registry, narrow: Narrow) -> list[Documents]:
    """With each of Debezium's CloudEvents replaced by the change event that it stands for."""
    hits, events = documents.matches(cloudevents.OPERATION), {}
    for index, text in zip(documents.indexes.filter(hits), documents.texts.filter(hits), strict=True):
        try:
            if isinstance(event := jsontext.loads_exactly(text), dict) and cloudevents.OPERATION in event:
                events[index] = cloudevents.as_debezium(event, registry)
        except (ValueError, RecursionError):
            continue  # to be rejected with the other invalid texts
        except Unreadable as error:
            documents.faults.add(index, NO_SCHEMA, str(error))
    if not events:
        return [documents]
    indexes, binary = pl.Series(INDEX, list(events), pl.UInt32), pl.Series(list(events.values()))
    others = documents.filter(~documents.indexes.is_in(indexes.implode()))
    return _merged([others, *_opened(indexes, binary, documents.faults, registry, narrow, unwrap=True)])


def _opened(
    indexes: pl.Series, binary: pl.Series, faults: Faults, registry: Registry, narrow: Narrow, *, unwrap: bool
) -> list[Documents]:
    groups: list[Documents] = []
    too_large = binary.estimated_size() > MAX_BYTES and (binary.bin.size() > MAX_BYTES).any()
    if too_large or (binary < _PAST_FRAMES).any():
        special = ((binary.bin.size() > MAX_BYTES) | binary.bin.head(1).is_in(FRAMES)).fill_null(False)
        groups += _unframed(binary.filter(special).to_list(), indexes.filter(special), faults, registry, narrow)
        indexes, binary = indexes.filter(~special), binary.filter(~special)
    bare = _as_text(indexes, binary, faults)
    groups += _unwrapped(bare, narrow) if unwrap else [bare]
    return groups if len(groups) == 1 else _merged(groups)


def _as_text(indexes: pl.Series, binary: pl.Series, faults: Faults) -> Documents:
    try:
        texts = binary.cast(pl.String)
    except pl.exceptions.ComputeError:
        valid = pl.Series([value is None or value.isascii() or _is_utf8(value) for value in binary])
        faults.add_all(indexes.filter(~valid), NOT_JSON, "it is not UTF-8 text")
        indexes, texts = indexes.filter(valid), binary.filter(valid).cast(pl.String)
    if count_opening_with(texts, "{") < texts.count():
        texts = texts.str.strip_chars_start("\ufeff \t\r\n")
    return Documents(indexes, texts, faults)


def _is_utf8(value: bytes) -> bool:
    return value.decode(errors="ignore").encode() == value


def _unframed(
    values: Sequence[bytes], indexes: pl.Series, faults: Faults, registry: Registry, narrow: Narrow
) -> list[Documents]:
    """Those of the messages that are within the limit, read through the Schema Registry."""
    by_schema: dict[bytes, tuple[list[int], list[bytes], Layout]] = {}
    for index, value in zip(indexes.to_list(), values, strict=True):
        if len(value) > MAX_BYTES:
            faults.add(index, TOO_LARGE, too_large_reason(len(value)))
            continue
        try:
            schema, layout, text = registry.read(value)
        except Unreadable as error:
            faults.add(index, NO_SCHEMA, str(error))
            continue
        found, texts, _ = by_schema.setdefault(schema, ([], [], layout))
        found.append(index)
        texts.append(text)
    return [
        replace(_as_text(pl.Series(INDEX, found, pl.UInt32), pl.Series(texts), faults), declared=narrow(layout))
        for found, texts, layout in by_schema.values()
    ]


def _unwrapped(documents: Documents, narrow: Narrow) -> Iterator[Documents]:
    """Takes the payload out of Kafka Connect's `{"schema": ..., "payload": ...}`.

    The schema is most of such a message and rarely changes, so it is cut off as text and parsed once.
    """
    texts = documents.texts
    suspect = (texts < '{"').sum() or any(count_opening_with(texts, start) for start in ('{"schema"', '{"payload"'))
    if not suspect or not (wrapped := documents.matches(_WRAPPED)).any():
        yield documents
        return
    yield documents.filter(~wrapped)
    documents = documents.filter(wrapped)
    texts = documents.texts
    unusual = ~texts.str.contains(_PAYLOAD, literal=True) | ~texts.str.contains(r'^\{\s*"schema"')
    if unusual.any():
        texts = texts.clone().scatter(unusual.arg_true(), [_schema_first(text) for text in texts.filter(unusual)])
    while len(texts):
        head, mark, _ = texts[0].partition(_PAYLOAD)
        same = texts.str.starts_with(head + mark) if mark else ~texts.str.contains(_PAYLOAD, literal=True)
        group, ours = documents.filter(same), texts.filter(same)
        documents, texts = documents.filter(~same), texts.filter(~same)
        try:
            layout = _schema_in(head) if mark else None
        except ValueError as error:
            group.faults.add_all(group.indexes, NO_SCHEMA, f"its schema cannot be read: {error}")
            continue
        if layout is None:
            yield group
        else:
            tails = ours.cast(pl.Binary).bin.slice(len((head + mark).encode())).cast(pl.String)
            payloads = tails.str.strip_chars_end().str.strip_suffix("}").str.strip_chars()
            yield replace(group, texts=payloads.set(payloads == "null", None), declared=narrow(layout))


def _schema_first(text: str) -> str:
    """A wrapper that another tool has sorted or spaced, in Connect's own layout. Digits stay as they are."""
    try:
        members = jsontext.loads_exactly(text)
        if "payload" not in members or members.keys() - {"schema", "payload"}:
            return text
        return orjson.dumps({"schema": members.get("schema"), "payload": members["payload"]}).decode()
    except (ValueError, TypeError, RecursionError):
        return text  # to be rejected with the other invalid texts


@lru_cache(maxsize=256)
def _schema_in(head: str) -> Layout | None:
    """The layout in a wrapper's start, or None if it is a record with a field of that name."""
    try:
        members = orjson.loads(head + '"payload":null}')
    except orjson.JSONDecodeError:
        return None
    schema = members.get("schema", False)
    if len(members) != 2 or not (schema is None or (isinstance(schema, dict) and "type" in schema)):
        return None
    return layout_of(schema) if schema else Layout()


def _merged(groups: list[Documents]) -> list[Documents]:
    """A topic may have many schemas, but they seldom differ in the fields that are kept."""
    alike: dict[Declared, list[Documents]] = {}
    for group in groups:
        if len(group.texts):
            alike.setdefault(group.declared, []).append(group)
    return [
        Documents(
            pl.concat([group.indexes for group in same]),
            pl.concat([group.texts for group in same]),
            same[0].faults,
            declared,
        )
        for declared, same in alike.items()
    ]
