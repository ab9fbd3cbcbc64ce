"""Telling which versions and messages are about erased records."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import chain, product

import orjson
import polars as pl

from scorestream.connectors.formats.batches import Rejected
from scorestream.connectors.formats.field_names import upstream_names
from scorestream.connectors.formats.keys import as_record
from scorestream.engine.versions import KEY, SEPARATOR, key_text
from scorestream.model.definitions.table import Table
from scorestream.storage.streams import Stream

_MEMBER = r'"{}"\s*:\s*(?:\{{[^{{}}]*?"(?:value|string|int|long)"\s*:\s*)?("(?:[^"\\]|\\.)*"|[-\d.]+)'

ByFields = Mapping[tuple[str, ...], set[str]]  # keys, by the fields that spell them


@dataclass(frozen=True)
class Erased:
    """Some records of one stream's table."""

    stream: Stream
    keys: ByFields  # of the erasures under way, which still have traces to find by name
    digests: ByFields = field(default_factory=dict)  # of the keys of finished erasures

    def other_versions(self, versions: pl.DataFrame) -> pl.DataFrame:
        for fields in {*self.keys, *self.digests}:
            if list(fields) == self.stream.reading["key"]:
                keys = versions[KEY]
            elif set(fields) <= set(versions.columns):
                keys = key_text(versions[name] for name in fields)
            else:
                continue
            if erased := self._among(fields, keys.drop_nulls().unique().to_list()):
                versions = versions.filter(~keys.is_in(erased).fill_null(False))
        return versions

    def other_letters(self, letters: list[Rejected]) -> list[Rejected]:
        return [letter for letter in letters if not self.named_in(letter.key, letter.value)]

    def named_in(self, key: bytes | None, value: bytes | None) -> bool:
        """Whether a message is about one of the records. It goes by the text, which may not be whole JSON."""
        envelope = self.stream.reading.get("envelope", "plain")
        renamed = self.stream.reading.get("renamed", {})
        for fields in {*self.keys, *self.digests}:
            bare, body = (key or b"").decode(errors="replace"), (value or b"").decode(errors="replace")
            named = chain(
                [bare],  # a script's letter has the record's key itself
                _keys_in(as_record(bare or None, Table(key=fields, envelope=envelope)), fields, renamed),
                _keys_in(body, ("documentkey",) if envelope == "sys_audit" else fields, renamed),
            )
            if self._among(fields, named):
                return True
        return False

    def _among(self, fields: tuple[str, ...], candidates: Iterable[str]) -> list[str]:
        keys, digests, table = self.keys.get(fields, ()), self.digests.get(fields), self.stream.table_name
        return [key for key in candidates if key in keys or (digests and key_digest(table, key) in digests)]


def key_digest(table: str, key: str) -> str:
    return sha256(f"{table}{SEPARATOR}{key}".encode()).hexdigest()


def _keys_in(text: str, fields: Sequence[str], renamed: Mapping[str, str]) -> Iterator[str]:
    parts = ({value for name in upstream_names(renamed, field) for value in _values(text, name)} for field in fields)
    return map(SEPARATOR.join, product(*parts))


def _values(text: str, name: str) -> Iterator[str]:
    for spelled in re.findall(_MEMBER.format(re.escape(name.rpartition(".")[2])), text):
        try:
            yield str(orjson.loads(spelled))
        except orjson.JSONDecodeError:
            yield spelled.strip('"')
