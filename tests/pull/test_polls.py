"""What polls make of the instance's changes, with no broker."""

import orjson
import pytest
import sqlalchemy as sa

from scorestream.clock import DAY, HOUR, MINUTE, SECOND
from scorestream.errors import ScorestreamError
from scorestream.features.pull.destinations import Interrupted
from scorestream.features.pull.puller import Puller
from scorestream.features.pull.schedule import Schedule
from scorestream.query.notes import notes
from scorestream.query.snapshot import Reader
from scorestream.runtime.operations.load import load_files
from scorestream.settings import Settings
from scorestream.storage import erasures, pulls
from tests.pull.desk import held_by
from tests.support.definitions import problems_in


def notes_of(desk):
    with Reader(desk.store, desk.clock).snapshot() as snapshot:
        return "\n".join(notes(snapshot, "open", in_full=True))


def test_a_period_is_final_only_once_the_pull_has_read_through_it(desk, instance):
    first, second = instance.insert(), instance.insert(sys_class_name="u_outage")
    desk.pull()
    instance.now += 12 * HOUR + 4 * MINUTE  # four minutes past midnight, which is within the overlap
    assert desk.pull().changed == 0
    assert desk.scores() == [(2, "live"), (2, "live")]
    instance.update(first, late=5 * MINUTE, state="closed")
    instance.now += 2 * MINUTE
    instance.delete(second)

    instance.forbidden = {"sys_audit_delete"}
    with pytest.raises(ScorestreamError, match=r"not being pulled: .*sys_audit_delete.*'deletions: false'"):
        desk.pull(after=HOUR)
    assert desk.scores() == [(1, "live"), (1, "live")]
    assert "may not read 'sys_audit_delete'" in notes_of(desk)

    instance.forbidden = set()
    assert desk.pull().deleted == 1
    assert (desk.scores(), notes_of(desk)) == ([(1, "final"), (0, "live")], "")


def test_it_goes_by_the_instances_clock_if_that_is_behind(desk, instance):
    instance.insert()
    desk.clock = lambda: instance.now + HOUR
    assert desk.pull().until == instance.now - 5 * MINUTE


def test_the_audit_gives_the_versions_before_the_first_load_and_between_polls(desk, instance):
    desk.define(fields="state, group, active, group.manager, group.display_value")
    key, _ = instance.insert(group="desk"), instance.insert(group="desk")
    for fields in ({"group": "network"}, {"state": "closed", "active": "false"}, {"state": "open"}, {"group": ""}):
        instance.now += DAY
        instance.update(key, **fields)
        if "active" in fields:
            assert desk.pull().earlier == 2
    assert desk.pull().earlier == 1
    assert desk.history(key, "state", "active", "group.manager", "group.display_value") == [
        ("03-01 12:00", "open", "true", "head of desk", "DESK"),
        ("03-02 12:00", "open", "true", "head of network", "NETWORK"),
        ("03-03 12:00", "closed", "false", "head of network", "NETWORK"),
        ("03-04 12:00", "open", "false", "head of network", "NETWORK"),  # no row has that group now, so they are kept
        ("03-05 12:00", "open", "false", None, None),
    ]


def test_history_is_left_out_where_it_is_not_allowed_and_a_reload_fetches_it(desk, instance):
    key, instance.forbidden = instance.insert(), {"sys_audit"}
    instance.now += DAY
    instance.update(key, state="closed")
    assert "may not read 'sys_audit'" in desk.pull().warnings[0]
    instance.forbidden = set()
    desk.pull(reload=True)
    assert {*desk.history(key, "state")} == {("03-01 12:00", "open"), ("03-02 12:00", "closed")}


def test_a_field_that_is_left_out_is_unknown_and_not_cleared(desk, instance):
    key = instance.insert()
    desk.pull()
    instance.now, instance.unreadable = instance.now + DAY, {"state"}
    instance.update(key, group="desk")
    desk.pull(after=DAY)
    assert desk.scores() == [(1, "final"), (1, "estimated"), (1, "live")]


@pytest.mark.parametrize("envelope", ["plain", "servicenow"])
def test_the_daily_comparison_finds_what_leaves_no_trace(desk, instance, envelope):
    desk.define(table=f"envelope: {envelope}")
    silent, archived, restored, backdated = (instance.insert() for _ in range(4))
    desk.pull(after=HOUR)
    row = instance.delete(restored)
    desk.pull(after=HOUR)
    desk.pull(after=HOUR)
    instance.rows[restored] = row
    instance.rows[silent]["group"] = "desk"
    instance.rows[backdated].update(state="closed", sys_updated_on="2020-01-01 00:00:00")
    instance.delete(archived, logged=False)
    assert desk.pull(after=HOUR).changed == 0
    polled = desk.pull(after=DAY)
    assert (polled.changed, polled.deleted) == (3, 1)
    desk.agrees()
    assert desk.history(restored) == [("03-01 12:00",), ("03-02 16:00",)]
    assert desk.pull(compare=True).changed == 0


def test_it_takes_force_to_delete_most_records_or_to_change_the_address(desk, instance, monkeypatch, mock_server):
    keys = [instance.insert() for _ in range(14)]
    until = desk.pull(after=HOUR).until
    instance.hidden = set(keys[2:])
    with pytest.raises(ScorestreamError, match="12 of its 14 records have vanished"):
        desk.pull(after=DAY)
    with desk.store.read() as connection:
        assert (len(held_by(desk.store)), pulls.every(connection)["ticket"].until) == (14, until)
    assert desk.pull(force=True).deleted == 12
    monkeypatch.setenv("SCORESTREAM_SERVICENOW_URL", f"http://localhost:{mock_server.server_port}")
    with pytest.raises(ScorestreamError, match=r"was pulled from http://127\.0\.0\.1"):
        desk.pull()
    assert desk.pull(force=True).until


def test_a_file_makes_nothing_final_and_its_records_are_compared_too(desk, instance, tmp_path):
    stays, _ = instance.insert(), instance.insert()
    (tmp_path / "export.json").write_bytes(orjson.dumps({"result": list(instance.rows.values())}))
    instance.now, instance.rows = instance.now + DAY, {stays: instance.rows[stays]}
    load_files(desk.store, desk.definitions, [(tmp_path / "export.json", "ticket")], desk.clock)
    assert desk.scores() == [(2, "live"), (2, "live")]
    desk.pull()
    assert desk.scores() == [(2, "final"), (1, "live")]


def test_what_was_pulled_outlasts_edits_and_erased_or_excluded_data_stays_out(desk, instance):
    desk.define(table="exclude: [notes]")
    kept, erased = instance.insert(group="desk"), instance.insert()
    desk.pull(after=DAY)
    assert "notes" not in str(instance.requests)
    desk.define(table="exclude: [notes]", fields="state, group, active, group.manager")
    assert desk.history(kept, "active") == [("03-01 12:00", "true")]
    assert desk.scores() == [(2, "final"), (2, "live")]
    with desk.store.write() as connection:
        erasures.erase(connection, "ticket", ["sys_id"], erased, instance.now)
    assert desk.pull().changed == 1
    assert desk.history(kept, "group.manager")[-1] == ("03-01 12:00", "head of desk")
    assert "'group.manager' was not pulled before 2026-03-02" in notes_of(desk)
    with desk.store.read() as connection:
        assert connection.scalars(sa.select(pulls.records.c.key)).all() == [kept]


def test_a_pull_that_is_overtaken_stops(desk, instance):
    instance.insert()
    overtake = [desk.pull]
    desk.wait = lambda _: overtake and overtake.pop()()
    with pytest.raises(Interrupted, match="another pull of table 'ticket' has taken over"):
        desk.pull()
    desk.agrees()


def test_one_of_several_schedules_polls_and_a_long_load_takes_turns(desk, instance):
    for _ in range(12):
        instance.insert()
    instance.before_request = lambda *_: setattr(instance, "now", instance.now + 31 * SECOND)
    with desk.puller() as one, desk.puller() as other:
        first, second = (Schedule(puller, desk.store, desk.clock) for puller in (one, other))
        instance.now += DAY
        assert [first.step(), second.step()] == [True, False]
        assert desk.scores() == [(10, "live"), (10, "live")]
        assert [first.step(), first.step(), second.step()] == [True, False, False]
        assert desk.scores() == [(12, "final"), (12, "live")]
        instance.now += MINUTE
        assert [second.step(), first.step()] == [True, False]


def test_the_command(desk, instance, cli):
    instance.insert()
    path = ("--config", desk.path)
    assert "ticket: 1 new or changed, 0 earlier versions, 0 deleted; read through 2026-03-01T11:55:00Z" in (
        cli("pull", *path).stderr
    )
    assert "did you mean 'ticket'" in cli("pull", "tiket", *path).stderr
    instance.forbidden = {"incident"}
    assert cli("pull", *path).code == 1
    assert "may not read 'incident'" in cli("status", *path).stdout


def test_definitions_that_cannot_be_pulled_are_refused():
    found = str(problems_in("tables: {t: {key: number, timezone: Europe/Berlin, pull: {table: incident}}}"))
    assert all(need in found for need in ("key: sys_id", "updated_at: sys_updated_on", "UTC"))
    assert "is not a name of letters" in str(problems_in("tables: {t: {key: sys_id, pull: {table: a/b}}}"))


def test_an_audit_that_has_nothing_for_an_updated_record_is_reported(desk, instance):
    keys = [instance.insert() for _ in range(3)]
    instance.now += DAY
    instance.update(keys[0], state="closed")
    instance.update(keys[1], audited=False, state="closed")
    [warning] = desk.pull().warnings
    assert "'sys_audit' has nothing for 1 of the updated records" in warning
    assert not desk.pull().warnings


def test_a_table_goes_to_its_named_cluster_though_there_is_no_default_one(desk):
    desk.define(table="topics: [tickets]\n    clusters: [east]")
    for variables, produces in (({}, False), ({"east_brokers": "127.0.0.1:9092"}, True)):
        puller = Puller(Settings(cluster_variables=variables), desk.store, desk.clock, desk.wait, has_broker=False)
        assert puller.produces(desk.definitions, "ticket") == produces
