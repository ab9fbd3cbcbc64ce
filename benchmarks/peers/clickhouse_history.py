"""The workload's daily history in ClickHouse: its Kafka engine fills a table, and one query reads that.

Arguments: BROKERS TOPIC RESULTS CHANGES LAST_DAY.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from chdb.session import Session

_DATABASE = "data?config-file=kafka.xml"
# A direct read takes one fetch, so larger fetches mean fewer queries. Quick heartbeats divide the
# partitions at once.
_CONFIG = """<clickhouse><kafka><consumer>
    <max_partition_fetch_bytes>4000000</max_partition_fetch_bytes>
    <fetch_queue_backoff_ms>10</fetch_queue_backoff_ms>
    <fetch_wait_max_ms>10</fetch_wait_max_ms>
    <heartbeat_interval_ms>50</heartbeat_interval_ms>
</consumer></kafka></clickhouse>"""
_VERSIONS = """
CREATE TABLE versions (
    id UInt128, sequence UInt32, since Date, opened Date, resolved Date, priority LowCardinality(String),
    state LowCardinality(String), category LowCardinality(String), assignment_group LowCardinality(String),
    location LowCardinality(String)
) ENGINE = Memory
"""
# One table with several consumers can stall for 15 s in a direct read, where one waits for another to give up
# partitions. So each core has a table and a session of its own.
_TOPIC = """
CREATE TABLE topic{core} (message String) ENGINE = Kafka('{brokers}', '{topic}', '{group}', 'RawBLOB')
SETTINGS kafka_commit_on_select = 1, kafka_poll_timeout_ms = 5;
SET stream_like_engine_allow_direct_select = 1
"""
# JSONExtract on whole messages takes less CPU than the format JSONEachRow.
_READ = """
INSERT INTO versions
WITH JSONExtract(message, 'Tuple(sys_id String, sys_mod_count UInt32, sys_updated_on String, opened_at String,
    resolved_at String, priority String, state String, category String, assignment_group String, location String)') AS m
SELECT reinterpretAsUInt128(unhex(m.sys_id)), m.sys_mod_count, toDate(m.sys_updated_on), toDate(m.opened_at),
    toDateOrZero(m.resolved_at), m.priority, m.state, m.category, m.assignment_group, m.location
FROM topic{core}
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
    def read(core: int) -> None:
        with Session(_DATABASE) as own:
            own.query(_TOPIC.format(core=core, brokers=brokers, topic=topic, group=f"clickhouse-{os.getpid()}"))
            while int(own.query("SELECT count() FROM versions").bytes()) < changes:
                own.query(_READ.format(core=core))

    Path("kafka.xml").write_text(_CONFIG)
    cores = os.cpu_count() or 1
    with Session(_DATABASE) as session, ThreadPoolExecutor(cores) as pool:
        session.query(_VERSIONS)
        list(pool.map(read, range(cores)))
        session.query(_QUERY.format(results=results, last=last))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]), sys.argv[5])
