"""Rewrites dates whose months, days and hours are named in another language, so that they read as English ones."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

import polars as pl

_ENGLISH = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_OLDER = {"de": {"mrz": "mar"}, "nl": {"maa": "mar"}}  # as Java 8 and Windows abbreviate them
_MARKED_NUMBERS = r"([0-9]{4})\s*[年년]\s*([0-9]{1,2})\s*[月월]\s*([0-9]{1,2})\s*[日일]"


class _Words(NamedTuple):
    months: dict[str, str]
    days: set[str]
    halves: dict[str, str]
    fillers: set[str]  # as in "5 de marzo de 2024"


def in_english(text: pl.Series, locale: str) -> pl.Series:
    """`text` is in lower case. Names that are English already stay."""
    months, days, halves, fillers = _words(locale)
    cell = pl.first().str.normalize("NFC").str.replace(_MARKED_NUMBERS, "$1-$2-$3 ")
    text = text.to_frame().select(cell).to_series()
    if fillers:
        text = text.str.replace_all(rf"\s(?:(?:{_any_of(fillers)})\.?(?:,?\s|$))+", " ")
    # The Spanish "mar" is a Tuesday only if a month or a whole date follows it.
    dated = rf"[0-9]+\W+(?:\p{{L}}|[0-9]+[-/.][0-9]+)|(?:{_any_of(months)})"
    text = text.str.replace(rf"^(?:{_any_of(days)})\.?,?\s+({dated})", "$1")
    text = _replaced(_replaced(text, months), halves)
    text = text.str.replace(r"\s([ap]m)\s*([0-9:.]+)", " $2 $1").str.replace_all(r"\s+", " ").str.strip_chars()
    return text.str.replace(r"([0-9])\.($| [0-9]{1,2}:)", "$1$2")  # as in "2024. jan. 14."


def _replaced(text: pl.Series, words: Mapping[str, str]) -> pl.Series:
    """With the first of the words in each cell replaced."""
    parts = text.str.extract_groups(rf"^(?P<a>|.*?\P{{L}})(?P<word>{_any_of(words)})\.?(?P<b>$|\P{{L}}.*)").struct
    return (parts["a"] + parts["word"].replace(dict(words)) + parts["b"]).fill_null(text)


def _any_of(words: Iterable[str]) -> str:
    return "|".join(pl.escape_regex(word) for word in sorted(words, key=lambda word: (-len(word), word)))


@cache
def _words(name: str) -> _Words:
    from babel import Locale

    locale = Locale.parse(name)
    months = {word: _ENGLISH[number - 1] for number, word in _names(locale.months)}
    # Programs also cut names to three or four letters, which will do where only one month starts so.
    starts: dict[str, set[str]] = defaultdict(set)
    for word, month in months.items():
        for size in (3, 4):
            starts[word[:size]].add(month)
    cut = {start: min(some) for start, some in starts.items() if len(some) == 1 and start.isalpha()}
    halves = {word: half for half, word in _names(locale.day_periods) if half in ("am", "pm")}
    halves |= {re.sub(r"\s", space, word): half for word, half in halves.items() for space in ("", " ", "\xa0")}
    patterns = [one.pattern for one in (*locale.date_formats.values(), *locale.time_formats.values())]
    quoted = re.findall(r"'([^']+)'", " ".join([*patterns, *map(str, locale.datetime_formats.values())]))
    fillers = {word for words in quoted for word in words.lower().strip(" .,").split() if word.isalpha()}
    months = cut | _OLDER.get(locale.language, {}) | months
    return _Words(months, {word for _, word in _names(locale.days)}, {"am": "am"} | halves, fillers - {*months})


def _names(contexts: Any) -> list[tuple[Any, str]]:
    """Each full and short name in lower case, with and without its accents, after its key."""
    named = (
        pair for widths in contexts.values() for width in ("wide", "abbreviated") for pair in widths[width].items()
    )
    words = [(key, word.lower().rstrip(".")) for key, word in named if not word.isdecimal()]
    return [(key, re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word))) for key, word in words] + words
