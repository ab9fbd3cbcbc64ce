"""The workload's daily history in ClickHouse: its Kafka engine fills a table, and one query reads that.

Arguments: BROKERS TOPIC RESULTS CHANGES LAST_DAY.
"""

import os
import sys

from chdb.session import Session

_TABLES = """
CREATE TABLE topic (
    sys_id FixedString(32), sys_mod_count UInt32, sys_updated_on DateTime('UTC'), opened_at DateTime('UTC'),
    resolved_at String, priority String, state String, category String, assignment_group String, location String
) ENGINE = Kafka('{brokers}', '{topic}', '{group}', 'JSONEachRow')
SETTINGS kafka_num_consumers = {cores}, kafka_commit_on_select = 1, kafka_max_block_size = {changes},
    kafka_poll_timeout_ms = 10, kafka_flush_interval_ms = 500;
CREATE TABLE versions (
    id UInt128, sequence UInt32, since Date, opened Date, resolved Date, priority LowCardinality(String),
    state LowCardinality(String), category LowCardinality(String), assignment_group LowCardinality(String),
    location LowCardinality(String)
) ENGINE = Memory;
SET stream_like_engine_allow_direct_select = 1, max_insert_threads = {cores}
"""
_READ = """
INSERT INTO versions
SELECT reinterpretAsUInt128(unhex(sys_id)), sys_mod_count, toDate(sys_updated_on), toDate(opened_at),
    toDateOrZero(left(resolved_at, 10)), priority, state, category, assignment_group, location
FROM topic
"""
# A version holds from its own day to that of the next. An open one adds 1 on its first day and takes 1 off after its
# last, so `open` is a running sum.
_QUERY = """
INSERT INTO FUNCTION file('{results}', Parquet)
WITH toDate('{last}') + 1 AS ending, resolved = toDate(0) AS unresolved, spans AS (
    SELECT *, leadInFrame(since, 1, ending)
        OVER (PARTITION BY id ORDER BY sequence ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING) AS till
    FROM versions QUALIFY since < till
), sums AS (
    SELECT kind, day, sum(delta) AS change, concat(priority, state, category, assignment_group, location) AS element,
        transform(grouping(priority, state, category, assignment_group, location),
            [15, 23, 27, 29, 30], ['priority', 'state', 'category', 'group', 'location'], '') AS breakdown
    FROM spans
    ARRAY JOIN [1, 2, 2, 3] AS kind, [opened, since, till, resolved] AS day,
        [opened >= since AND opened < till, unresolved, -unresolved,
            resolved >= since AND resolved < till] AS delta
    WHERE delta != 0
    GROUP BY GROUPING SETS ((kind, day), (kind, day, priority), (kind, day, state), (kind, day, category),
        (kind, day, assignment_group), (kind, day, location))
), running AS (
    SELECT *, if(kind = 2, sum(change) OVER (days ROWS UNBOUNDED PRECEDING), change) AS records,
        if(kind = 2, leadInFrame(day, 1, ending) OVER (days ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING) - day, 1) AS n
    FROM sums WINDOW days AS (PARTITION BY kind, breakdown, element ORDER BY day)
)
SELECT ['new', 'open', 'resolved'][kind] AS source, breakdown, element,
    toDate32(running.day + arrayJoin(range(n))) AS day, records
FROM running WHERE records > 0
"""


def main(brokers: str, topic: str, results: str, changes: int, last: str) -> None:
    with Session() as session:
        group, cores = f"clickhouse-{os.getpid()}", os.cpu_count()
        session.query(_TABLES.format(brokers=brokers, topic=topic, group=group, cores=cores, changes=changes))
        while int(session.query("SELECT count() FROM versions").bytes()) < changes:
            session.query(_READ)
        session.query(_QUERY.format(results=results, last=last))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]), sys.argv[5])
