"""The names that a field has upstream, under a table's `renamed`, and the search for them in a message's text."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from scorestream.connectors.formats.registry import FRAMES


def upstream_names(renamed: Mapping[str, str], field: str) -> list[str]:
    """The names that are read as the field, with its own last. Renaming an object renames the paths through it."""
    others = [name + field.removeprefix(own) for name, own in renamed.items() if f"{field}.".startswith(f"{own}.")]
    return [*others, field]


def field_name(renamed: Mapping[str, str], upstream: str) -> str:
    """The field that an upstream name is read as."""
    for name, own in renamed.items():
        if f"{upstream}.".startswith(f"{name}."):
            return own + upstream.removeprefix(name)
    return upstream


def folded(name: str) -> str:
    """A name without its case, spaces and punctuation: `Opened At` and `opened_at` fold alike."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def member_pattern(names: Iterable[str]) -> str:
    """Matches where a JSON text has a member with one of the names, at any depth. Quotes within a value are escaped."""
    spellings = {json.dumps(name, ensure_ascii=escaped) for name in names for escaped in (False, True)}
    return rf"(?:{'|'.join(map(pl.escape_regex, sorted(spellings)))})\s*:"


def without_member(
    messages: pl.Series, among: pl.Series, names: Sequence[str], unless: Iterable[str] = (), outside: Sequence[str] = ()
) -> pl.Series:
    """The mask `among`, less the messages that have a member with one of the names, or match a pattern in `unless`.

    Those in the mask must not have been rejected. One that is framed by a Schema Registry counts as having it.
    The first match of each pattern in `outside` is not searched.
    """
    rows = among.arg_true()
    # Nearly all messages spell it in the usual way, which can be found without checking that they are UTF-8.
    if not outside:
        rows = rows.filter(~messages.gather(rows).bin.contains(f'"{names[-1]}":'.encode()))
    if len(rows):
        rows = rows.filter(~messages.gather(rows).bin.head(1).is_in(FRAMES))
        texts = messages.gather(rows).cast(pl.String)
        for pattern in outside:
            texts = texts.str.replace(pattern, "")
        rows = rows.filter(~texts.str.contains("|".join((member_pattern(names), *unless))))
    return pl.repeat(False, len(among), eager=True).scatter(rows, True)
