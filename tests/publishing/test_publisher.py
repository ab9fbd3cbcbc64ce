import sqlite3
from contextlib import ExitStack, closing
from random import Random

import orjson
import pytest
from confluent_kafka import TopicPartition

from scorestream.connectors.kafka.admin import Admin
from scorestream.connectors.kafka.topics import declared_topics
from scorestream.errors import ScorestreamError
from scorestream.pipeline.materialize import cells, sharing
from scorestream.pipeline.materialize.materializer import materialize
from scorestream.pipeline.publish import messages, scores
from scorestream.pipeline.publish.dead_letters import publish_letters
from scorestream.pipeline.publish.scores import Publisher
from scorestream.pipeline.publish.sending import Sender
from scorestream.runtime.operations.letters import dismiss
from scorestream.storage import cutoffs
from tests.publishing.conftest import TICKETS
from tests.support.desk import Desk, instant
from tests.support.kafka import read_all, send, unique
from tests.support.published import last_values, published
from tests.support.waiting import wait_for
from tests.support.workers import running


@pytest.fixture
def publisher_of(kafka_settings):
    with ExitStack() as stack:
        admin = stack.enter_context(Admin(kafka_settings))

        def make(desk):
            publisher = Publisher(kafka_settings, desk.store, admin, desk.clock)
            stack.callback(publisher.close)
            return publisher

        yield make


def expected(desk):
    groupings = {"open": [(), ("team",), ("site",), ("site", "team")], "cost": [(), ("team",)], "mean": [(), ("team",)]}
    return {
        (name, None, period, tuple(zip(grouping, elements, strict=True))): (value, status)
        for name in groupings
        for grouping in groupings[name]
        for period, *elements, value, status in desk.rows(name, "2024-05-28", "2024-06-01", grouping)
    }


def test_the_topic_follows_the_store(desk, change, definitions, publisher_of, kafka_settings, monkeypatch):
    monkeypatch.setattr(cells, "PART_BYTES", 12)
    publisher = publisher_of(desk)
    assert publisher.step() == 40
    assert publisher.step() == publisher_of(desk).step() == 0
    schema = declared_topics()["scores"].value
    assert all(
        {*schema["required"]} < one.keys() <= {*schema["properties"]} for one in last_values(kafka_settings).values()
    )

    change("4", "2024-05-28 11:00:00", team="d", site="z")
    publisher.step()
    assert max(report["parts"] for report in last_values(kafka_settings).values()) > 1
    assert published(kafka_settings) == expected(desk)

    for id in "1234":
        change(id, "2024-05-31 11:00:00", "closed")
    publisher.step()
    assert published(kafka_settings) == expected(desk)

    desk.define("limits: {max_rows_per_source: 3}" + definitions)
    desk.collect()
    publisher.step()
    assert published(kafka_settings) == expected(desk)
    reasons = {one["period"]: one["reason"] for one in last_values(kafka_settings).values() if one["reason"]}
    assert list(reasons) == ["2024-05-30"] and "max_rows_per_source" in reasons["2024-05-30"]


def test_notes_go_with_the_live_period_alone(desk, publisher_of, kafka_settings):
    def noted():
        return {(one["period"], *one["notes"]) for one in last_values(kafka_settings).values() if "notes" in one}

    publisher = publisher_of(desk)
    publisher.step()
    desk.collect("id,at,state,team,site,cost\n8,2024-06-01,closed,a,x,1\n9,soon,open,a,x,1\n")
    assert publisher.step() == 8  # of 40 reports
    assert noted() == {("2024-06-01", "note on table 'ticket': some changes were rejected")}
    desk.now += 86_400_000_000
    desk.collect("id,at,state,team,site,cost\n8,2024-06-02,closed,a,x,1\n")
    publisher.step()
    assert {period for period, _ in noted()} == {"2024-06-02"}
    dismiss(desk.reader, every=True)
    assert (publisher.step(), noted()) == (8, set())


def test_a_stalled_publishers_last_word_does_not_stay(desk, change, publisher_of, kafka_settings):
    publisher, topic = publisher_of(desk), kafka_settings.topic("scores")
    publisher.step()
    stale = read_all(kafka_settings, topic)[4]
    change("4", "2024-05-28 11:00:00")
    publisher.step()
    send(kafka_settings, topic, [stale.value()], key=stale.key())
    send(kafka_settings, topic, [b"junk"], key=b"junk")
    assert publisher.step() == 2
    assert published(kafka_settings) == expected(desk)


def test_an_older_store_wins_with_higher_revisions(desk, change, definitions, publisher_of, kafka_settings, tmp_path):
    change("4", "2024-05-20 11:00:00")
    publisher_of(desk).step()
    newest = max(report["revision"] for report in last_values(kafka_settings).values())
    (tmp_path / "restored").mkdir()
    with Desk(tmp_path / "restored", definitions, now="2024-06-01T12:00") as restored:
        publisher = publisher_of(restored)
        restored.collect()
        publisher.step()
        assert ("open", None, "2024-05-20", ()) in published(kafka_settings), "it has not caught up yet"
        restored.collect(TICKETS)
        publisher.step()
        assert published(kafka_settings) == expected(restored)
    assert min(report["revision"] for report in last_values(kafka_settings).values()) > newest


def test_a_deleted_topic_is_made_and_filled_again(desk, publisher_of, kafka_settings):
    publisher, topic = publisher_of(desk), kafka_settings.topic("scores")
    publisher.step()
    with Admin(kafka_settings) as admin:
        admin.client.delete_topics([topic])[topic].result()
        wait_for(lambda: topic not in admin.client.list_topics(timeout=10).topics, "the topic to go")
    publisher.step()
    assert published(kafka_settings) == expected(desk)


def test_a_restart_reads_nothing_back(desk, change, publisher_of, kafka_settings, monkeypatch):
    monkeypatch.setattr(scores, "read_to_end", None)
    publisher_of(desk).step()
    change("1", "2024-06-01 11:00:00", "closed")
    assert publisher_of(desk).step() == 8
    with desk.store.write() as connection:
        cutoffs.raise_to(connection, "cost", instant("2024-05-30"))
    materialize(desk.reader)
    assert publisher_of(desk).step() == 8
    assert published(kafka_settings) == expected(desk)


@pytest.mark.parametrize("compacted", [False, True])
def test_a_backup_is_restored_under_a_running_publisher(
    desk, change, publisher_of, kafka_settings, monkeypatch, compacted
):
    monkeypatch.setattr(scores, "_MESSAGES_AT_ONCE", 7)
    publisher, backup, read = publisher_of(desk), sqlite3.connect(":memory:"), scores.read_to_end
    publisher.step()
    with closing(backup), closing(sqlite3.connect(desk.store.place)) as live:
        live.backup(backup)
        change("1", "2024-05-28 11:00:00", "closed")  # withdraws that day's breakdowns
        change("4", "2024-05-27 11:00:00")
        change("4", "2024-05-28 11:00:00", "closed")
        publisher.step()
        before = last_values(kafka_settings)
        backup.backup(live)
    if compacted:
        monkeypatch.setattr(scores, "read_to_end", lambda *given: (one for one in read(*given) if one.value()))
    publisher.step()
    assert published(kafka_settings) == expected(desk)
    after = last_values(kafka_settings)
    assert all(after[key]["revision"] > old["revision"] for key, old in before.items() if after.get(key, old) != old)
    assert publisher.step() == 0


def test_an_emptied_topic_is_filled_again(desk, publisher_of, kafka_settings):
    publisher, topic = publisher_of(desk), kafka_settings.topic("scores")
    with Admin(kafka_settings) as admin:
        admin.client.create_topics([admin.new_topic(topic, 1, {"cleanup.policy": "compact,delete"})])[topic].result()
        publisher.step()
        for done in admin.client.delete_records([TopicPartition(topic, 0, 40)]).values():
            done.result()
    assert publisher.step() == 40
    assert published(kafka_settings) == expected(desk)


@pytest.mark.parametrize(
    "key",
    [b"junk", b'["a\\u0000",[],null,"2024-05-28T00:00:00Z",0]', b'[1,[],null,"2024-05-28T00:00:00Z",0]']
    + [b'["open",[],null,"%b",%b]' % one for one in [(b"2024-05-28", b"0"), (b"2024-05-28T00:00:00Z", b"1e30")]],
)
def test_a_key_that_no_report_can_have_is_not_taken_for_one(key):
    assert messages.parse_key(key) is None


def test_a_message_that_the_broker_refuses_fails_the_send(kafka_settings):
    sender = Sender(kafka_settings, "scores")
    with Admin(kafka_settings) as admin:
        cramped = admin.new_topic(sender.topic, 1, {"max.message.bytes": 100})
        admin.client.create_topics([cramped])[sender.topic].result()
    with pytest.raises(ScorestreamError, match="too large"):
        sender.send([(b"key", Random(0).randbytes(1_000), ())])


def test_dead_letters_keep_their_bytes_however_large(desk, kafka_settings):
    record = {"id": "9", "at": "never", "state": "x" * 2_000_000}
    desk.collect([record])
    with Admin(kafka_settings) as admin:
        admin.ensure_own_topics(["dead-letters"])
    sender = Sender(kafka_settings, "dead-letters")
    publish_letters(desk.store, sender)
    publish_letters(desk.store, sender)
    sender.close()
    messages = read_all(kafka_settings, sender.topic)
    assert b"".join(message.value() for message in messages) == orjson.dumps(record)
    assert [dict(message.headers())["part"] for message in messages] == [b"0", b"1", b"2"]


def test_a_worker_publishes_by_itself(tmp_path, definitions, kafka_settings):
    topic = unique()
    with Admin(kafka_settings) as admin:
        admin.ensure_record_topic(topic, 1)
        admin.ensure_own_topics()
    send(kafka_settings, topic, [b'{"id":"1","at":"2024-05-31 10:00:00","state":"open"}', b"{"], key=b"k")
    with Desk(tmp_path, definitions.replace("tickets", topic), now="2024-06-01T12:00") as desk:
        settings = kafka_settings.model_copy(update={"store": desk.url, "http": "127.0.0.1:0"})
        with running(settings, desk.definitions, desk.clock):
            wait_for(lambda: published(settings).get(("open", None, "2024-05-31", ())) == (1, "final"), "the score")
            (letter,) = wait_for(lambda: read_all(settings, settings.topic("dead-letters")), "the dead letter")
    assert (letter.value(), dict(letter.headers())["key"]) == (b"{", b"k")


def test_shared_cells_go_out_in_whole_reports(desk, change, publisher_of, kafka_settings, monkeypatch):
    monkeypatch.setattr(cells, "PART_BYTES", 12)
    monkeypatch.setattr(sharing, "LARGE", 2)
    monkeypatch.setattr(sharing, "_resembles", lambda *_: True)
    publisher = publisher_of(desk)
    for state, at in (("open", "2024-05-28 11:00:00"), ("closed", "2024-05-31 11:00:00")):
        change("4", at, state, team="d", site="z")
        publisher.step()
        assert published(kafka_settings) == expected(desk)
    with desk.store.read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM shared_cells").scalar_one()
    assert publisher_of(desk).step() == 0
