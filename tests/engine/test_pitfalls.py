"""Faults that other change pipelines are reported to have had."""

import pytest

from tests.support.desk import instant

NEW = {"where": "opened >= period_start AND opened < period_end"}


def connect_schema(**fields):
    members = [{"field": "id", "type": "int32"}, *({"field": name, **spec} for name, spec in fields.items())]
    return {"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": members}]}


def test_a_deletion_and_its_tombstone_remove_one_record(tickets):
    t = tickets()
    t.send("c", 1, 1)
    t.send("c", 1, 2)
    t.send("d", 2, 1)
    t.send(None, 2, 1)
    assert t.days(2) == [2, 1]


def test_no_old_row_is_needed(tickets):
    t = tickets()
    t.send("c", 1, 1, grp="A")
    t.send("u", 2, 1, grp="B", extra={"before": None})
    t.send("d", 3, 1, grp=None)
    assert [t.groups(day) for day in (1, 2, 3)] == [{"A": 1}, {"B": 1}, {}]


def test_a_changed_key_leaves_no_old_record(tickets):
    t, at = tickets({"envelope": "maxwell"}), instant("2024-03-01T12:00")
    t.send_value({"type": "insert", "ts": at // 10**6, "data": {"id": 1}}, at)
    t.send_value({"type": "update", "ts": at // 10**6, "data": {"id": 2}, "old": {"id": 1}}, at)
    assert t.days(1) == [1]


def test_a_redelivered_update_is_not_taken_back_twice(tickets):
    t = tickets()
    for op, lsn, group in [("c", 10, "A"), ("u", 20, "B"), ("u", 30, "C")]:
        t.send(op, 1, 1, lsn=lsn, grp=group)
    t.score()
    t.send("u", 1, 1, lsn=20, grp="B", extra={"ts_ms": instant("2024-03-02") // 1000})
    assert t.groups(2) == {"C": 1}


def test_a_second_snapshot_adds_nothing(tickets):
    t = tickets(indicators={"new": NEW})
    t.send("c", 1, 1, opened="2024-03-01T12:00:00")
    t.send("r", 3, 1, opened="2024-03-01T12:00:00")
    assert (t.days(), t.days(indicator="new")) == ([1, 1, 1], [1, 0, 0])


@pytest.mark.parametrize("table", [{}, {"sequence": "count"}])
def test_the_log_settles_creations_and_deletions_of_one_millisecond(tickets, table):
    t = tickets(table)
    for op, id, group in [("c", 1, None), ("d", 1, None), ("c", 2, "A"), ("d", 2, None), ("c", 2, "B")]:
        t.send(op, 1, id, grp=group, count=0)
    assert t.groups(1) == {"B": 1}


def test_records_need_not_come_in_the_order_of_their_times(tickets):
    t = tickets(source=NEW)
    for id, time in [(7, "2024-03-01T10:00:01"), (6, "2024-03-01T10:00:00")]:
        t.send("c", time, id, opened=time)
    assert t.days(1) == [2]


def test_a_slow_replay_stays_live_until_it_has_caught_up(tickets):
    t = tickets(source=NEW)
    for id in range(5):
        t.send("c", 1, id, opened="2024-03-01T12:00:00")
        t.catch_up()
        assert t.desk.rows("score", "2024-03-01") == [("2024-03-01", id + 1, "live")]
    t.score()
    assert t.desk.rows("score", "2024-03-01") == [("2024-03-01", 5, "final")]


def test_a_late_record_restates_a_final_score(tickets):
    t = tickets(source=NEW)
    for id, day in [(1, 1), (2, 5), (3, 1)]:
        t.send("c", day, id, opened=f"2024-03-0{day}T12:00:00")
        t.score()
    assert t.desk.rows("score", "2024-03-01") == [("2024-03-01", 2, "final")]


def test_base64_decimals(tickets):
    t = tickets(indicator={"aggregate": "sum", "value": "cost"})
    cost = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    t.send("c", 1, 1, cost="BOI=", schema=connect_schema(cost=cost))
    t.send("c", 2, 2, cost="/tQ=", schema=connect_schema(cost=cost))
    assert t.days(2) == [12.5, 9.5]
    t.send("c", 2, 3, cost="BOI=")  # without its schema, nothing says what the bytes are
    t.score()
    assert t.desk.rows("score", "2024-03-02") == [("2024-03-02", 9.5, "estimated")]


def test_a_time_in_the_year_9999_is_not_overdue(tickets):
    t = tickets(source=NEW, indicators={"overdue": {"where": "due < as_of"}})
    millis, micros = ({"type": "int64", "name": f"io.debezium.time.{name}"} for name in ("Timestamp", "MicroTimestamp"))
    t.send("c", 1, 1, opened=1709287200000, due=253402300799000, schema=connect_schema(opened=millis, due=millis))
    t.send("c", 1, 2, opened=1709287200000000, due=253402300799000, schema=connect_schema(opened=micros, due=millis))
    assert (t.days(1), t.days(1, "overdue")) == ([2], [0])


def test_a_toast_placeholder_keeps_the_value(tickets):
    t = tickets(source={"where": "priority = 1"})
    t.send("c", 1, 1, grp="mail", priority=3)
    t.send("u", 1, 1, grp="__debezium_unavailable_value", priority=1)
    assert t.groups(1) == {"mail": 1}


def test_canal_null_in_the_old_row(tickets):
    t, at = tickets({"envelope": "canal"}), instant("2024-03-01T12:00")
    t.send_value({"type": "INSERT", "es": at // 1000, "data": [{"id": "1", "grp": None}]}, at)
    t.send_value({"type": "UPDATE", "es": at // 1000, "data": [{"id": "1", "grp": "A"}], "old": [{"grp": None}]}, at)
    assert t.groups(1) == {"A": 1}


def test_a_schemas_default_does_not_replace_null(tickets):
    t = tickets(by="priority")
    t.send("c", 1, 1, priority=None, schema=connect_schema(priority={"type": "int32", "optional": True, "default": 3}))
    assert t.groups(1) == {None: 1}


def test_days_are_local_and_may_have_23_or_25_hours(tickets):
    t = tickets(source=NEW, timezone="Europe/Berlin")
    t.desk.now = instant("2024-12-01")
    for id, time in enumerate(["03-30T22", "03-30T23", "03-31T21", "03-31T22", "10-26T22", "10-27T22"]):
        t.send("c", f"2024-{time}:30", id, opened=f"2024-{time}:30:00")
    t.score()
    found = {day: value for day, value, _ in t.desk.rows("score", "2024-03-01", "2024-11-01") if value}
    assert found == {"2024-03-30": 1, "2024-03-31": 2, "2024-04-01": 1, "2024-10-27": 2}


@pytest.mark.parametrize(("history", "first"), [("as_it_was", "A"), ("restated", "B")])
def test_collecting_later_rewrites_the_past_only_if_asked_to(tickets, history, first):
    t = tickets(source={"history": history})
    t.send("c", 1, 1, grp="A")
    t.send("u", 2, 1, grp="B")
    t.send("u", 3, 1, grp="B", closed="2024-03-03T12:00:00")
    assert [t.groups(day) for day in (1, 2, 3)] == [{first: 1}, {"B": 1}, {}]


def test_a_monthly_average_is_not_a_mean_of_daily_means(tickets):
    source = {"frequency": "monthly", "where": "closed >= period_start AND closed < period_end"}
    t = tickets(source=source, indicator={"aggregate": "average", "value": "hours_between(opened, closed)"})
    for id, (day, hours) in enumerate([(1, 10), (2, 2), (2, 2), (2, 2)]):
        t.send("c", day, id, opened=f"2024-03-0{day}T00:00:00", closed=f"2024-03-0{day}T{hours:02}:00:00")
    assert t.days(1) == [4]


def test_a_deleted_record_still_counts_where_it_did(tickets):
    t = tickets(by="id")
    t.send("c", 1, 1)
    t.send("c", 1, 2)
    t.send("d", 2, 2)
    assert (t.groups(1), t.groups(2)) == ({"1": 1, "2": 1}, {"1": 1})
