"""A database's log decides the order of a record's changes, and their times are mended to agree with it."""

import pytest

from tests.support.desk import instant

ALL = {"where": None}


def test_a_change_that_waited_for_a_lock_is_the_later_one(tickets):
    feed = tickets()
    feed.send("c", 1, 1, lsn=10, grp="new")
    feed.send("u", 3, 1, lsn=20, grp="working")
    assert feed.groups(3) == {"working": 1}
    feed.send("u", 2, 1, lsn=30, grp="closed")
    assert [feed.groups(day) for day in (2, 3)] == [{"new": 1}, {"closed": 1}]


def test_a_deletion_that_waited_for_a_lock_ends_the_record(tickets):
    feed = tickets({"sequence": "n"})
    feed.send("c", 1, 1, lsn=10, n=1)
    feed.send("u", 3, 1, lsn=20, n=2)
    feed.send("d", 2, 1, lsn=30)
    assert feed.days(4) == [1, 1, 0, 0]


@pytest.mark.parametrize("lsn", [None, 5, 50])
def test_a_snapshot_row_takes_the_time_of_an_earlier_change_that_follows_it(tickets, lsn):
    feed = tickets()
    feed.send("c", 1, 1, lsn=10, grp="new")
    feed.send("r", 5, 1, lsn=lsn, grp="working")
    feed.send("u", 3, 1, lsn=20, grp="closed")
    assert [feed.groups(day) for day in (2, 3, 6)] == [{"new": 1}, {"closed": 1}, {"closed": 1}]


def test_a_snapshot_row_that_its_own_field_dates_may_be_stale(tickets):
    feed = tickets({"updated_at": "at"})
    feed.send("u", 3, 1, lsn=10, grp="closed", at="2024-03-03")
    feed.send("r", 5, 1, lsn=20, grp="open", at="2024-03-01")
    assert [feed.groups(day) for day in (1, 5)] == [{"open": 1}, {"closed": 1}]


def test_changes_that_arrive_shuffled_go_by_position(tickets):
    feed = tickets()
    for day, group in ((3, "c"), (1, "a"), (2, "b")):
        feed.send("u", day, 1, lsn=day, grp=group)
    assert [feed.groups(day) for day in (1, 2, 3)] == [{"a": 1}, {"b": 1}, {"c": 1}]


@pytest.mark.parametrize("positions", [(10, 20, 30), (90, 5, 6), (None, None, None)])
def test_a_redelivery_moves_nothing(tickets, positions):
    feed = tickets()
    changes = [*zip("ruu", (1, 3, 2), positions, ("new", "working", "closed"), strict=True)]
    for op, day, lsn, group in changes + changes[:2]:
        feed.send(op, day, 1, lsn=lsn, grp=group)
    assert [feed.groups(day) for day in (2, 4)] == [{"new": 1}, {"closed": 1}]


@pytest.mark.parametrize(("order", "last"), [("abca", "b"), ("abcb", "b"), ("abac", "a")])
def test_a_redelivery_without_a_position_does_not_end_its_instant(tickets, order, last):
    feed = tickets()
    feed.send("r", 1, 1, grp="new")
    for group in order:
        feed.send("u", 3 if group == "c" else 2, 1, grp=group)
    assert [feed.groups(day) for day in (2, 3)] == [{last: 1}, {"c": 1}]


def test_a_log_that_starts_over_within_one_instant(tickets):
    feed = tickets()
    feed.send("c", 1, 1, lsn=80, grp="new")
    feed.send("u", 2, 1, lsn=90, grp="working")
    feed.send("u", 2, 1, lsn=5, grp="closed")
    assert feed.groups(2) == {"closed": 1}


def test_a_truncate_has_its_place_in_the_log(tickets):
    feed = tickets()
    feed.send("c", 1, 1, lsn=1)
    feed.send("r", 4, 2)
    feed.send("t", 3, lsn=10)
    feed.send("c", 2, 3, lsn=20, grp="waited")
    assert feed.groups(5) == {"waited": 1}


def test_copies_of_a_change_that_is_dated_ahead_are_one_event(tickets):
    feed = tickets({"envelope": "plain", "updated_at": "at"}, {"changes_of": "grp", **ALL})
    for sent in ("10:00", "10:30"):
        for step, group in enumerate("ab"):
            feed.send_value(
                {"id": 1, "at": f"2024-03-02 01:0{step}", "grp": group}, instant(f"2024-03-01T{sent}:0{step}")
            )
    assert feed.days(2) == [2, 0]


def test_a_deletion_and_a_creation_in_one_instant_are_one_update(tickets):
    feed = tickets(source={"changes_of": "grp", **ALL})
    feed.send("c", 1, 1, grp="a")
    for day, group in ((2, "a"), (3, "b")):
        feed.send("d", day, 1)
        feed.send("c", day, 1, grp=group)
    feed.send("d", 4, 1)
    feed.send("c", 5, 1, grp="b")
    assert feed.days(5) == [1, 0, 1, 0, 1]


def test_a_tombstone_that_is_dated_before_its_deletion_does_not_split_one_update(tickets):
    feed = tickets(source={"changes_of": "grp", **ALL})
    feed.send("c", 1, 1, grp="a")
    feed.send("d", 2, 1)
    feed.send(None, "2024-03-02T11:59", 1)
    feed.send("c", 2, 1, grp="a")
    assert feed.days(2) == [1, 0]


def test_a_declared_sequence_orders_the_changes_of_one_time_and_position(tickets):
    feed = tickets({"sequence": "n"})
    feed.send("u", 1, 1, lsn=5, n=2, grp="later")
    feed.send("u", 1, 1, lsn=5, n=1, grp="earlier")
    assert feed.groups(1) == {"later": 1}
