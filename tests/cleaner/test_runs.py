"""Runs, chunks and leases."""

import threading
from contextlib import closing

import pytest
import sqlalchemy as sa

from scorestream.clock import HOUR, MINUTE
from scorestream.features.cleaner import runs, tables
from scorestream.features.cleaner.pool import WorkerPool
from tests.support.waiting import wait_for

sqlite_only = pytest.mark.parametrize("shop", ["sqlite"], indirect=True)
postgres_only = pytest.mark.parametrize("shop", ["postgresql"], indirect=True)


def stored(desk):
    """The runs, oldest first, and the chunks of the last."""
    with desk.store.read() as connection:
        every = tables.latest_runs(connection)[::-1]
        return every, tables.chunks_of(connection, every[-1].id) if every else []


def pool_of(desk):
    return closing(WorkerPool(desk.store, desk.clock, lambda: None))


def finish(desk):
    with pool_of(desk) as pool:
        wait_for(lambda: not pool.step(desk.definitions), interval=0.005)


def split_only(shop):
    """A scheduled run whose first chunks are made and not yet taken."""
    runs.schedule(shop.desk.store, shop.desk.definitions, shop.desk.now)
    with pool_of(shop.desk) as pool:
        pool.step(shop.desk.definitions)


def test_the_scheduler_makes_one_run_an_hour_however_many_ask(shop):
    desk = shop.desk
    shop.orders(20)
    shop.rule()
    threads = [threading.Thread(target=runs.schedule, args=(desk.store, desk.definitions, desk.now)) for _ in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert [run.state for run in stored(desk)[0]] == ["ready"]
    finish(desk)
    for later in (59 * MINUTE, HOUR, 2 * HOUR):
        runs.schedule(desk.store, desk.definitions, desk.now + later)
    assert [run.state for run in stored(desk)[0]] == ["complete", "ready"]


@pytest.mark.parametrize("where", [None, "state = 'closed'"])
def test_a_chunk_checks_its_rule_again(shop, where):
    shop.orders(15)
    shop.rule(where=where)
    split_only(shop)
    shop.sql("UPDATE orders SET made = '2024-06-01', state = 'closed' WHERE id = 12")
    shop.sql("UPDATE orders SET state = 'open' WHERE id = 14")
    finish(shop.desk)
    assert shop.ids()[11:] == ([11, 12, 13, 14] if where else [12])


@postgres_only
def test_a_row_that_changes_while_its_chunk_waits_for_it_stays(shop):
    shop.orders(15)
    shop.rule(where="state = 'closed'")
    split_only(shop)
    with shop.engine.connect() as writer, pool_of(shop.desk) as pool:
        writer.execute(sa.text("UPDATE orders SET state = 'open' WHERE id = 14"))
        pool.step(shop.desk.definitions)
        wait_for(
            lambda: shop.sql(
                "SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
            )
        )
        writer.commit()
    assert shop.ids()[11:] == [11, 13, 14]


@sqlite_only
def test_a_run_ends_when_its_rule_changes_and_waits_while_it_is_off(shop):
    desk = shop.desk
    shop.orders(15)
    shop.rule()
    split_only(shop)
    runs.switch(desk.store, desk.definitions, [], False)
    finish(desk)
    assert stored(desk)[0][0].state == "processing"
    runs.switch(desk.store, desk.definitions, [], True)
    shop.rule(age="100 days")
    finish(desk)
    assert (stored(desk)[0][0].state, stored(desk)[0][0].message) == ("error", runs.CHANGED)
    assert len(shop.ids()) == 15


@sqlite_only
def test_leases_limit_consumers_and_pass_on_when_they_run_out(shop):
    desk = shop.desk
    shop.orders(30)
    shop.rule(chunk_size=5)
    split_only(shop)
    with desk.store.write() as connection:
        assert len(tables.lease_chunks(connection, [1], 3, "dead", desk.now, desk.now + MINUTE)) == 3
    with pool_of(desk) as pool:
        assert pool.step(desk.definitions)
        assert not pool.busy
    desk.now += MINUTE
    finish(desk)
    (run,), chunks = stored(desk)
    assert (run.state, run.deleted, {chunk.state for chunk in chunks}) == ("complete", 19, {"complete"})


@sqlite_only
def test_by_default_one_chunk_is_deleted_at_a_time(shop):
    shop.orders(30)
    shop.rule(chunk_size=5)
    split_only(shop)
    with pool_of(shop.desk) as pool:
        pool.step(shop.desk.definitions)
        _, chunks = stored(shop.desk)
    assert len(chunks) > 1
    assert [chunk.state for chunk in chunks].count("processing") == 1


@sqlite_only
def test_one_chunks_error_leaves_the_others_going(shop):
    shop.orders(30)
    shop.sql("CREATE TABLE lines (o integer REFERENCES orders)", "INSERT INTO lines VALUES (17)")
    shop.rule(chunk_size=5)
    run = shop.clean()
    assert (run.state, run.chunks_failed) == ("error", 1)
    assert shop.ids()[11:] == [15, 16, 17, 18, 19]


@postgres_only
def test_one_chunks_time_out_leaves_the_others_going(shop):
    shop.orders(600)
    shop.rule("chunk_timeout: 5", chunk_size=100)
    with shop.engine.connect() as writer:
        writer.execute(sa.text("SELECT 1 FROM orders WHERE id = 599 FOR UPDATE"))
        run = shop.clean()
    assert (run.state, run.chunks_failed) == ("timeout", 1)
    assert 599 in shop.ids()
    assert 300 not in shop.ids()


@sqlite_only
def test_a_run_that_has_used_its_time_ends_and_the_next_goes_on(shop):
    shop.orders(30)
    shop.rule()
    split_only(shop)
    with shop.desk.store.write() as connection:
        tables.update_run(connection, 1, spent=HOUR)
    assert shop.clean().deleted == 19
    assert [run.state for run in stored(shop.desk)[0]] == ["timeout", "complete"]
