"""The cleaner on two workers, with real Kafka and PostgreSQL."""

from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import orjson
import polars as pl
import pytest
import sqlalchemy as sa

from scorestream.clock import system_clock
from scorestream.connectors.kafka.admin import Admin
from scorestream.engine.versions import KEY
from scorestream.features.cleaner import runs, tables
from scorestream.features.cleaner.forgetting import forget
from scorestream.pipeline.rebuild.adoption import adopt
from scorestream.storage import erasures, generations, segments
from tests.support.kafka import send, unique
from tests.support.waiting import wait_for
from tests.support.workers import process

DEFINITIONS = """
tables:
  ticket: {topics: [%s], key: id, updated_at: at}
sources:
  open: {table: ticket, where: state = 'open'}
indicators:
  open: {source: open}
cleaner:
  max_producers: 2
  lease: 3
  chunk_timeout: 600
  databases: {shop: {url_env: SHOP_URL}}
  rules:
    old: {database: shop, table: orders, match: made, age: 1 day, where: state = 'closed', chunk_size: 100}
    scores: {table: scores, age: 3 days}
    versions: {table: versions, age: 3 days}
"""
WAITING = """
SELECT application_name FROM pg_stat_activity
WHERE datname = current_database() AND wait_event_type = 'Lock' AND wait_event <> 'advisory'
"""


@pytest.mark.parametrize("shop", ["postgresql"], indirect=True)
@pytest.mark.slow
def test_two_workers_clean_erase_and_survive_kills_while_producing_and_consuming(shop, kafka_settings):
    desk, topic, today = shop.desk, unique(), datetime.now(UTC).date()
    desk.now = system_clock()
    desk.define(DEFINITIONS % topic)
    shop.orders(1000)
    with Admin(kafka_settings) as admin:
        admin.ensure_record_topic(topic)

    def produce(ids):
        changes = [
            {"id": n, "at": f"{today - timedelta(ago)}T09:00", "state": "open"} for n in ids for ago in (9, 8, 7)
        ]
        send(kafka_settings, topic, [orjson.dumps(change) for change in changes])

    def look(read):
        with desk.store.read() as connection:
            return read(connection)

    def kept(connection):
        served = generations.active(connection)
        frames = list(segments.read(connection, served[0].streams["ticket"])) if len(served) == 1 else []
        return sorted(pl.concat(frames)[KEY]) if frames and not erasures.wanted(connection) else None

    def open_tickets():
        return desk.values("open", str(today - timedelta(9)), str(today - timedelta(1)))

    with ExitStack() as stack:
        workers = {}

        def start(name):
            env = desk.env | {"SCORESTREAM_BROKERS": kafka_settings.brokers, "SCORESTREAM_NAME": kafka_settings.name}
            env["SHOP_URL"] = f"{shop.url}?application_name={name}"
            log = stack.enter_context((desk.folder / f"{name}.log").open("w"))
            workers[name] = stack.enter_context(process("run", env=env, log=log))

        def kill_the_one_that_waits():
            name = wait_for(lambda: [name for name in shop.sql(WAITING) if name in workers])[0]
            workers.pop(name).kill()

        # The table's lock holds a producer up, and afterwards a row's lock holds a consumer up.
        holder = stack.enter_context(shop.engine.connect())
        holder.execute(sa.text("SELECT 1 FROM orders WHERE id = 500 FOR UPDATE"))
        table_lock = holder.begin_nested()
        holder.execute(sa.text("LOCK TABLE orders"))
        start("a")
        start("b")
        wait_for(lambda: look(lambda c: [run.rule for run in tables.open_runs(c)]) == ["old"], "the first runs")

        produce("123")
        wait_for(lambda: len(look(kept) or ()) == 9, "intake")
        forget(desk.store, system_clock, "ticket", ["2"])
        with desk.store.write() as connection:
            runs.begin(connection, desk.definitions, ["scores", "versions"], system_clock(), by_hand=False)
        wait_for(lambda: look(kept) == ["1", "3"], "erasure and cleaning")
        assert open_tickets() == [2, 2, 2]

        produce("24")
        adopt(desk.store, desk.definitions, system_clock, replay=True, again=["ticket"])
        wait_for(lambda: set(look(kept) or ()) == {"1", "3", "4"} and open_tickets() == [3, 3, 3], "the replay")

        kill_the_one_that_waits()
        start("c")
        assert look(tables.last_runs)["old"].chunks == 0
        table_lock.rollback()
        wait_for(lambda: look(tables.last_runs)["old"].chunks_done, "another producer")
        kill_the_one_that_waits()
        holder.rollback()
        run = wait_for(lambda: (run := look(tables.last_runs)["old"]).state != "processing" and run, "the run's end")

    assert (run.state, run.chunks_done) == ("complete", run.chunks)
    assert shop.ids() == list(range(1, 1000, 2))
