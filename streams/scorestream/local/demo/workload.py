"""A seeded year of service-desk changes, as Kafka messages.

Messages come in frames of `key` and `value` (text) and `time` (the instant of the change). Memory does not grow
with the number of changes, but for the versions of long-lived incidents that wait their turn.
"""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from scorestream.clock import DAY, SECOND
from scorestream.local.demo import lifecycle, names

DEFINITIONS = Path(__file__).with_name("scorestream.yaml")

_SLICE = 100_000
_SHUFFLE_ROUNDS = 8
_AGENTS_A_GROUP = 12


def incidents(
    changes: int, until: int, *, seed: int = 0, shuffled: bool = False, debezium: bool = False
) -> Iterator[pl.DataFrame]:
    """Exactly `changes` versions of incidents, made in the 365 days before `until`, oldest first.

    `shuffled` gives the same versions in a random order, and `debezium` wraps them as its PostgreSQL connector does.
    """
    slices = _Slices(changes, until, seed)
    people = _user_ids(seed)
    for versions in slices.shuffled() if shuffled else slices.in_order():
        if versions.height:
            yield _messages(versions, _incident_fields(people), debezium)


def users(until: int, *, seed: int = 0) -> pl.DataFrame:
    """One version of each user that `caller_id` can name, older than every incident."""
    department = lifecycle.skewed(np.random.default_rng(seed), len(names.DEPARTMENTS), names.USERS)
    people = pl.DataFrame({"sys_id": _user_ids(seed), "department": department})
    fields = {
        "sys_id": pl.col("sys_id"),
        "sys_updated_on": _time("updated_at"),
        "user_name": pl.format("user{}", pl.int_range(pl.len())),
        "department": _pick(names.DEPARTMENTS, pl.col("department")),
    }
    return _messages(people.with_columns(updated_at=until // SECOND * SECOND - 366 * DAY), fields, debezium=False)


class _Slices:
    """The year's incidents, cut by the time of their opening. Each slice can be drawn again by itself."""

    def __init__(self, changes: int, until: int, seed: int) -> None:
        self._bounds = list(pairwise([*range(0, changes, _SLICE), changes]))
        self._changes = changes
        self._year = lifecycle.Year(until)
        self._seed = seed

    def in_order(self) -> Iterator[pl.DataFrame]:
        waiting: list[pl.DataFrame] = []
        for start, end in self._bounds:
            versions = pl.concat([*waiting, self._draw(start, end)]).sort("updated_at", "serial", "step")
            next_opening = self._year.instants(np.array([end / self._changes]))[0]
            due = pl.col("updated_at") < next_opening
            yield versions.filter(due)
            waiting = [versions.filter(~due)]
        yield from waiting

    def shuffled(self) -> Iterator[pl.DataFrame]:
        """Each round takes its share of every slice, so an incident's versions are spread over the whole stream."""
        rng = np.random.default_rng(self._seed)
        for turn in range(_SHUFFLE_ROUNDS):
            for start, end in rng.permutation(self._bounds).tolist():
                order = np.random.default_rng([self._seed, end]).permutation(end - start)
                yield self._draw(start, end)[order[turn::_SHUFFLE_ROUNDS]]

    def _draw(self, start: int, end: int) -> pl.DataFrame:
        rng = np.random.default_rng([self._seed, start, end])
        versions = lifecycle.lives(rng, self._year, (start / self._changes, end / self._changes), end - start)
        return versions.with_columns(serial=pl.struct("opened_at", "serial").rank("dense").cast(pl.Int64) + start)


def _user_ids(seed: int) -> pl.Series:
    return lifecycle.sys_ids(np.random.default_rng(seed), names.USERS)


def _incident_fields(people: pl.Series) -> dict[str, pl.Expr]:
    state, priority, serial = pl.col("state"), pl.col("priority"), pl.col("serial")
    agent = pl.col("group") * _AGENTS_A_GROUP + serial % _AGENTS_A_GROUP
    category = _pick(names.CATEGORIES, pl.col("category"))
    return {
        "sys_id": pl.col("sys_id"),
        "number": pl.format("INC{}", serial.cast(pl.String).str.zfill(7)),
        "sys_created_on": _time("opened_at"),
        "sys_updated_on": _time("updated_at"),
        "sys_updated_by": pl.format("user{}", agent),
        "sys_mod_count": pl.col("step"),
        "opened_at": _time("opened_at"),
        "resolved_at": pl.when(state >= lifecycle.RESOLVED).then(_time("resolved_at")),
        "closed_at": pl.when(state >= lifecycle.CLOSED).then(_time("updated_at")),
        "state": _pick(names.STATES, state),
        "active": state < lifecycle.CLOSED,
        "priority": _pick(names.PRIORITIES, priority),
        "impact": _pick(names.IMPACTS, priority),
        "urgency": _pick(names.URGENCIES, priority),
        "category": category,
        "assignment_group": _pick(names.GROUPS, pl.col("group")),
        "assigned_to": pl.when(state != lifecycle.NEW).then(_pick(people, agent)),
        "location": _pick(names.LOCATIONS, pl.col("location")),
        "caller_id": _pick(people, pl.col("caller")),
        "contact_type": _pick(names.CONTACT_TYPES, serial),
        "reassignment_count": pl.col("reassignments"),
        "reopen_count": pl.col("reopenings"),
        "made_sla": pl.col("made_sla"),
        "short_description": category,
        "close_code": pl.when(state >= lifecycle.RESOLVED).then(_pick(names.CLOSE_CODES, serial)),
        "sys_domain": pl.lit("global"),
    }


def _pick(choices: list[str] | pl.Series, index: pl.Expr) -> pl.Expr:
    return pl.lit(pl.Series(choices)).gather(index % len(choices))


def _time(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.Datetime("us")).dt.strftime("%Y-%m-%d %H:%M:%S")


def _messages(versions: pl.DataFrame, fields: dict[str, pl.Expr], debezium: bool) -> pl.DataFrame:
    # ServiceNow sends every field as text, and an empty one as "".
    record = pl.struct(value.cast(pl.String).fill_null("").alias(name) for name, value in fields.items())
    key = pl.struct("sys_id").struct.json_encode() if debezium else pl.col("sys_id")
    value = _envelope(record) if debezium else record
    return versions.select(key=key, value=value.struct.json_encode(), time="updated_at")


def _envelope(record: pl.Expr) -> pl.Expr:
    milliseconds = pl.col("updated_at") // 1000
    constants = {
        "version": "3.3.0.Final",
        "connector": "postgresql",
        "name": "servicenow",
        "snapshot": "false",
        "db": "servicenow",
        "schema": "public",
        "table": "incident",
    }
    source = pl.struct(
        *(pl.lit(text).alias(name) for name, text in constants.items()),
        ts_ms=milliseconds,
        txId=pl.col("serial") * 100 + pl.col("step"),
        lsn=milliseconds + pl.col("step"),
    )
    operation = pl.when(pl.col("step") == 0).then(pl.lit("c")).otherwise(pl.lit("u"))
    return pl.struct(before=pl.lit(None, pl.String), after=record, source=source, op=operation, ts_ms=milliseconds + 40)
