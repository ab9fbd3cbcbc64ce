"""The text index: counts of the words and phrases in the records behind a score, from the kept versions."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from scorestream.engine.columns import replaced
from scorestream.engine.history import lacks
from scorestream.engine.numbering import Codebook, begins, codes_of, decoded, rows_at, sorting
from scorestream.engine.plan import dimension
from scorestream.errors import UsageError
from scorestream.model.definitions.indicator import TextIndex
from scorestream.model.definitions.model import Definitions
from scorestream.model.expressions.tree import Field
from scorestream.query.closed.records import origin_of
from scorestream.query.elements import catalogue
from scorestream.query.query import Query
from scorestream.query.records.lists import is_entered, score_of
from scorestream.query.records.members import members, plan_for, spans_of
from scorestream.query.records.stop_words import SYSTEM_STOP_WORDS
from scorestream.query.rows import Element, ordered, why_withheld
from scorestream.query.scores import scores
from scorestream.query.snapshot import Snapshot
from scorestream.suggest import known

MAX_PHRASES = 100  # in one question

_WORD = r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*(?:['_-][\p{L}\p{N}\p{M}]+)*"
_TERM, _PHRASE, _COUNT, _RECORDS, _TEXT = "::term", "::phrase", "::count", "::records", "::text"


class WordCount(NamedTuple):
    elements: tuple[Element, ...]  # one for each of the query's `by`
    text: str
    phrase: bool
    occurrences: int
    records: int  # that hold it


@dataclass(frozen=True)
class Words:
    terms: list[WordCount] = field(default_factory=list)  # by element, then the most frequent first
    refusal: str | None = None  # why the period is withheld


class IndexSize(NamedTuple):
    records: int
    terms: int  # distinct words and phrases
    occurrences: int
    bytes: int  # of the counts, in memory
    seconds: float


def words(snapshot: Snapshot, query: Query, *, top: int = 50, phrases: Sequence[str] = ()) -> Words:
    """For the query's one period: each cell's `top` words, and those of the source's and of `phrases` that occur."""
    d = snapshot.definitions
    if (source := indexed_source(d, query.indicator)) is None or (index := d.sources[source].text_index) is None:
        raise UsageError(f"{query.indicator!r} has no text index; it needs a source with 'text_index'")
    if len(query.window) != 1 or query.series:
        raise UsageError("words are counted for one period")
    if len(phrases) > MAX_PHRASES:
        raise UsageError(f"at most {MAX_PHRASES} phrases can be counted at once")
    score = score_of(snapshot, query)
    if reason := score.reason if score.is_withheld else why_withheld(scores(snapshot, query)):
        return Words(refusal=reason)
    if is_entered(snapshot, query):
        return Words(refusal="its score was entered, not counted from records")
    if (origin := origin_of(snapshot, query, as_defined=False)).is_cleaned:
        return Words(refusal="the cleaner has removed its records")
    found = members(origin.snapshot, plan_for(origin.snapshot, source, query, _fields(index)), query)
    if lacking := [name for name in index.fields if found.select(lacks([name]).any()).item()]:
        return Words(refusal=f"the field '{lacking[0]}' was not kept, or not readable, at that time")

    by = list(map(dimension, query.by))
    counts = _counts(found, by, index, phrases).sort(_COUNT, _TERM, descending=[True, False])
    counts = counts.filter(pl.col(_PHRASE) | (pl.int_range(pl.len()).over(*by, _PHRASE) < top))
    shown = [ordered(catalogue(snapshot, name), counts[dimension(name)].unique()) for name in query.by]
    positions = [{element.value: (position, element) for position, element in enumerate(each)} for each in shown]
    placed = [
        ([of[value] for of, value in zip(positions, row, strict=False)], row[len(by) :])
        for row in counts.select(*by, _TERM, _PHRASE, _COUNT, _RECORDS).iter_rows()
    ]
    placed.sort(key=lambda pair: pair[0])
    return Words([WordCount(tuple(element for _, element in cell), *rest) for cell, rest in placed])


def indexed_source(d: Definitions, indicator: str) -> str | None:
    """The indicator's source, if that has a text index."""
    source = d.indicators[known("indicator", indicator, d.indicators)].source
    return source if source is not None and d.sources[source].text_index else None


def index_size(snapshot: Snapshot, source: str, period: int) -> IndexSize | None:
    """Counts the terms in all of the source's records in that period. None if it has no text index."""
    if (index := snapshot.definitions.sources[source].text_index) is None:
        return None
    began = time.perf_counter()
    spans = spans_of(snapshot, plan_for(snapshot, source, None, _fields(index)), period)
    counts = _counts(spans, [], index, ())
    size = int(counts.estimated_size())
    return IndexSize(len(spans), len(counts), int(counts[_COUNT].sum()), size, time.perf_counter() - began)


def _fields(index: TextIndex) -> list[Field]:
    return [Field(name, "text") for name in index.fields]


def _counts(spans: pl.DataFrame, by: list[str], index: TextIndex, phrases: Sequence[str]) -> pl.DataFrame:
    # Records often have the same text, which is then read once.
    columns = {f"::field {position}": name for position, name in enumerate(dict.fromkeys(index.fields))}
    texts = spans.select(*by, **columns).group_by(*by, *columns).agg(pl.len().cast(pl.Int64).alias(_RECORDS))
    texts = texts.with_columns(_tokens(pl.col(*columns).fill_null("")))
    stop = [word for phrase in _split(index.stop_words) for word in phrase]
    stop += SYSTEM_STOP_WORDS if index.system_stop_words else ()
    wanted = filter(None, dict.fromkeys(map(tuple, _split((*index.phrases, *phrases)))))
    return pl.concat([_words(texts, by, [*columns], stop), *_phrases(texts, by, [*columns], [*wanted])])


def _words(texts: pl.DataFrame, by: list[str], columns: list[str], stop: list[str]) -> pl.DataFrame:
    each = texts.with_row_index(_TEXT).select(_TEXT, *by, _RECORDS, pl.concat_list(columns).alias(_TERM))
    each = each.explode(_TERM).filter(~pl.col(_TERM).is_in(pl.Series(stop, dtype=pl.String).implode()))
    each = replaced(each, Codebook().code(each[_TERM]))
    # A row for each text and term. Sorting numbers finds them in a fraction of the time that grouping takes.
    terms = codes_of(each[_TERM]).astype(np.int64)
    order, pairs = sorting(terms * len(texts) + each[_TEXT].to_numpy())
    firsts = np.flatnonzero(begins(pairs))
    each = replaced(each[rows_at(order[firsts])], pl.Series(_COUNT, np.diff(firsts, append=len(pairs))))
    return decoded(_summed(each, by, phrase=False))


def _phrases(
    texts: pl.DataFrame, by: list[str], columns: list[str], phrases: list[tuple[str, ...]]
) -> Iterator[pl.DataFrame]:
    if not phrases:
        return
    # Each word gets a space on both sides, so that a phrase matches whole words, also twice in a row.
    spaced = pl.concat_str([pl.format(" {} ", pl.col(name).list.join("  ")) for name in columns], separator="|")
    texts = texts.select(*by, _RECORDS, spaced.alias(_TEXT))
    for phrase in phrases:
        times = pl.col(_TEXT).str.count_matches(f" {'  '.join(phrase)} ", literal=True)
        holding = texts.with_columns(times.alias(_COUNT), pl.lit(" ".join(phrase)).alias(_TERM))
        yield _summed(holding.filter(pl.col(_COUNT) > 0), by, phrase=True)


def _summed(texts: pl.DataFrame, by: list[str], phrase: bool) -> pl.DataFrame:
    """From a row for each text and term."""
    sums = (pl.col(_COUNT) * pl.col(_RECORDS)).sum(), pl.col(_RECORDS).sum()
    return texts.group_by(_TERM, *by).agg(sums).with_columns(pl.lit(phrase).alias(_PHRASE))


def _tokens(text: pl.Expr) -> pl.Expr:
    return text.str.normalize("NFKC").str.to_lowercase().str.replace_all("\u2019", "'").str.extract_all(_WORD)


def _split(texts: Sequence[str]) -> list[list[str]]:
    return pl.select(_tokens(pl.lit(pl.Series(texts, dtype=pl.String)))).to_series().to_list()
