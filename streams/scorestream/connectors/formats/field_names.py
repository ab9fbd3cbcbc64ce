"""The names that a field has upstream, under a table's `renamed`, and the search for them in a message's text."""

import json
from collections.abc import Iterable, Mapping

import polars as pl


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


def member_pattern(names: Iterable[str]) -> str:
    """Matches where a JSON text has a member with one of the names, at any depth. Quotes within a value are escaped."""
    spellings = {json.dumps(name, ensure_ascii=escaped) for name in names for escaped in (False, True)}
    return rf"(?:{'|'.join(map(pl.escape_regex, sorted(spellings)))})\s*:"


def unmatched(texts: pl.Series, among: pl.Series, pattern: str) -> pl.Series:
    """The mask `among`, less the texts that match or are null. Only the texts in the mask are searched."""
    rows = among.arg_true()
    return among.clone().scatter(rows, ~texts.gather(rows).str.contains(pattern).fill_null(True))
