"""The results that every contender must reach, worked out from the workload's latest versions.

A peer's cell is keyed `source|day|priority|state|category|group|location`, with `*` for a breakdown outside the cut
and no day for `open`. Its measures are the parts of the source's indicators:

| source   | records  | flagged         | reassignments | seconds                 |
| new      | new      | new_critical    | 0             | 0                       |
| open     | open     | open_reassigned | their sum     | sum of opening times    |
| resolved | resolved | resolved_in_sla | their sum     | sum of times to resolve |
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import combinations
from math import isclose
from typing import NamedTuple, TypeVar

import orjson
import polars as pl
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from benchmarks.bench import PARTITIONS, UNTIL
from scorestream.errors import ScorestreamError
from scorestream.local.demo import workload

BREAKDOWNS = ("priority", "state", "category", "group", "location")

Key = TypeVar("Key")


class Measures(NamedTuple):
    records: int
    flagged: int
    reassignments: int
    seconds: int


_SUMS = pl.sum(*Measures._fields)
_FIELDS = ("sys_id", "active", "opened_at", "resolved_at", "reassignment_count", "made_sla", "assignment_group")
_SCHEMA = dict.fromkeys([*_FIELDS, *(name for name in BREAKDOWNS if name != "group")], pl.String)


class Tally:
    """Works out the cells as the workload passes in order. It holds only the incidents that are not closed yet."""

    def __init__(self, pairs: bool = False) -> None:
        self._cuts = [cut for size in range(3 if pairs else 2) for cut in combinations(BREAKDOWNS, size)]
        self._unclosed, self._sums = pl.DataFrame(schema=_SCHEMA), pl.DataFrame()
        self._waiting: list[pl.DataFrame] = []

    def passing(self, messages: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for frame in messages:
            self._waiting.append(pl.read_ndjson(frame["value"].str.join("\n").cast(pl.Binary).item(), schema=_SCHEMA))
            if sum(map(len, self._waiting)) >= 1_000_000:
                self._add(pl.col("active") == "false")
            yield frame

    def cells(self) -> dict[str, Measures]:
        self._add(pl.lit(True))
        return {key: Measures(*measures) for key, *measures in self._sums.iter_rows()}

    def _add(self, is_last: pl.Expr) -> None:
        latest = pl.concat([self._unclosed, *self._waiting]).unique("sys_id", keep="last")
        facts, self._unclosed, self._waiting = _facts(latest.filter(is_last)), latest.filter(~is_last), []
        sums = [self._sums] if len(self._sums) else []
        for cut in self._cuts:
            elements = (pl.col(name) if name in cut else pl.lit("*") for name in BREAKDOWNS)
            key = pl.concat_str("source", "day", *elements, separator="|")
            sums.append(facts.group_by("source", "day", *cut).agg(_SUMS).select(key, *Measures._fields))
        self._sums = pl.concat(sums).group_by("source").agg(_SUMS)


@cache
def expected(changes: int, pairs: bool) -> dict[str, Measures]:
    tally = Tally(pairs)
    deque(tally.passing(workload.incidents(changes, UNTIL)), maxlen=0)
    return tally.cells()


def published(brokers: str, topic: str) -> dict[str, Measures]:
    """A peer's last word on each cell that holds a record."""
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": f"{topic}-check", "enable.partition.eof": True})
    consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in range(PARTITIONS)])
    last: dict[bytes, bytes | None] = {}
    ended: set[int | None] = set()
    while len(ended) < PARTITIONS:
        for message in consumer.consume(10_000, 0.05):
            if (error := message.error()) is None:
                last[message.key() or b""] = message.value()
            elif error.code() == KafkaError._PARTITION_EOF:
                ended.add(message.partition())
            else:
                raise KafkaException(error)
    consumer.close()
    cells = ((key.decode(), Measures(**orjson.loads(value))) for key, value in last.items() if value)
    return {key: measures for key, measures in cells if any(measures)}


def compare(who: str, found: Mapping[Key, object], wanted: Mapping[Key, object]) -> None:
    """Raises unless both have the same keys and values. Floats may differ by the rounding of a stored measure."""
    wrong = [key for key in found.keys() | wanted.keys() if not _same(found.get(key), wanted.get(key))]
    if wrong:
        example = f"{wrong[0]} is {found.get(wrong[0])}, not {wanted.get(wrong[0])}"
        raise ScorestreamError(f"{who} got {len(wrong):,} of {len(wanted):,} results wrong: {example}")


def _same(found: object, wanted: object) -> bool:
    if isinstance(found, float) and isinstance(wanted, float):
        return isclose(found, wanted, rel_tol=1e-7, abs_tol=1e-4)
    return found == wanted


def _facts(latest: pl.DataFrame) -> pl.DataFrame:
    latest = latest.rename({"assignment_group": "group"})
    opened, resolved = (
        pl.col(name).str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False).dt.epoch("s")
        for name in ("opened_at", "resolved_at")
    )
    reassignments = pl.col("reassignment_count").cast(pl.Int64)
    nothing = pl.lit(0)

    def facts(source: str, where: pl.Expr, day: pl.Expr, *measures: pl.Expr) -> pl.DataFrame:
        named = zip(Measures._fields, (pl.lit(1), *measures), strict=True)
        columns = (measure.cast(pl.Int64).alias(name) for name, measure in named)
        return latest.filter(where).select(*BREAKDOWNS, *columns, source=pl.lit(source), day=day.str.head(10))

    critical, in_sla = pl.col("priority") == "1 - Critical", pl.col("made_sla") == "true"
    return pl.concat(
        [
            facts("new", pl.lit(True), pl.col("opened_at"), critical, nothing, nothing),
            facts("open", resolved.is_null(), pl.lit(""), reassignments > 0, reassignments, opened),
            facts("resolved", resolved.is_not_null(), pl.col("resolved_at"), in_sla, reassignments, resolved - opened),
        ]
    )
