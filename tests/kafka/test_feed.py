import threading
from contextlib import closing

import pytest

from scorestream.clock import SECOND
from scorestream.connectors.kafka import feed as feeds
from scorestream.connectors.kafka.admin import Admin
from tests.support.kafka import send, unique
from tests.support.waiting import wait_for


@pytest.mark.parametrize("partitions", [0, 1])
@pytest.mark.parametrize("nudged_first", [False, True])
def test_a_nudge_ends_the_wait_of_an_idle_feed(kafka_settings, monkeypatch, partitions, nudged_first):
    monkeypatch.setattr(feeds, "_REFRESH", 1e6)
    topic, wanted, batches = unique(), threading.Event(), []
    with Admin(kafka_settings) as admin:
        admin.ensure_record_topic(topic, 1)
    offsets = {(topic, number): 0 for number in range(partitions)}
    feed = feeds.Feed(kafka_settings, "idle", lambda: (offsets, "context"), lambda: 2 * 10**12, shared=False)
    reader = threading.Thread(target=lambda: batches.append(feed.next_batch(wanted)), daemon=True)
    with closing(feed):
        assert feed.next_batch(wanted) is None  # its first call of `starts`
        for act in (feed.nudge, reader.start) if nudged_first else (reader.start, feed.nudge):
            act()
        assert wait_for(lambda: batches, "the feed to return") == [None]


def test_a_feed_asks_again_what_to_read_when_its_clock_has_moved_on_or_back(kafka_settings, monkeypatch):
    monkeypatch.setattr(feeds, "_REFRESH", 0.01)
    asked = []
    feed = feeds.Feed(kafka_settings, "idle", lambda: asked.append(now) or ({}, ""), lambda: now, shared=False)
    with closing(feed):
        for now in (SECOND, SECOND, SECOND + 1, 2 * SECOND, SECOND):  # noqa: B007 - the clock reads it
            feed.next_batch()
    assert asked == [SECOND, 2 * SECOND, SECOND]


def test_only_a_trickle_waits_for_the_commit_interval(kafka_settings, monkeypatch):
    monkeypatch.setattr(feeds, "MOST_MESSAGES", 1)
    monkeypatch.setattr(feeds, "_BACKLOG", 3)
    settings, topic, wanted = kafka_settings.model_copy(update={"commit_interval": 3000}), unique(), threading.Event()
    with Admin(settings) as admin:
        admin.ensure_record_topic(topic, 1)
    send(settings, topic, [b"{}"] * 5)
    feed, waits = feeds.Feed(settings, "paced", lambda: ({(topic, 0): 0}, ""), lambda: 2 * 10**12, shared=False), []
    monkeypatch.setattr(feed._nudged, "wait", waits.append)
    with closing(feed):
        assert feed.next_batch(wanted) is None  # its first call of `starts`
        for _ in range(4):
            assert feed.next_batch(wanted)
        assert waits == []
        assert feed.next_batch(wanted)
    assert waits == [pytest.approx(1000)]


def test_a_batch_takes_all_that_waits_though_partitions_end_within_it(kafka_settings, monkeypatch):
    monkeypatch.setattr(feeds, "_AT_A_TIME", 3)
    monkeypatch.setattr(feeds, "_LEAST_LINGER", 2)
    topics = [unique(), unique(), unique()]
    with Admin(kafka_settings) as admin:
        for topic in topics:
            admin.ensure_record_topic(topic, 1)
    offsets = {(topic, 0): 0 for topic in topics}
    feed = feeds.Feed(kafka_settings, "ends", lambda: (offsets, ""), lambda: 2 * 10**12, shared=False)
    with closing(feed):
        assert feed.next_batch() is None  # its first call of `starts`
        for topic in topics:
            send(kafka_settings, topic, [b"{}"])
            wait_for(lambda topic=topic: feeds._end(feed._consumer, (topic, 0)) == 1, "the message to be fetched")
        assert len(feed.next_batch().offsets) == 3
