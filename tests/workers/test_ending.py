"""Being killed, told to stop, or unable to go on."""

import random
import resource
import signal
import sys
import time
from functools import partial

import pytest
import sqlalchemy as sa

from scorestream.storage import dead_letters
from tests.chaos import traps
from tests.support.kafka import read_all, send
from tests.support.tickets import changes
from tests.support.waiting import wait_for
from tests.workers.site import readiness


@pytest.mark.parametrize("keyed", [1, 0], ids=["with keys", "without keys"])
@pytest.mark.slow
def test_sigkill_at_random_moments_changes_no_score(site, keyed):
    site.changes, moments = changes(seed=2, keyed=keyed), random.Random(keyed)
    for _ in range(5):
        site.send(60)
        read = site.offsets_read()
        with site.start() as worker:
            if moments.random() < 0.7:
                wait_for(lambda: site.offsets_read() > read, interval=0.005)  # noqa: B023
            time.sleep(moments.uniform(0, 0.3))
        assert worker.status == -signal.SIGKILL
    site.catch_up()
    assert site.differences() == []


def test_sigkill_within_each_commit_on_sqlite_changes_no_score(site):
    site.send()
    for step in (
        "intake has written the offsets",
        "scoring has written a block",
        "the materializer has written reports",
    ):
        traps.trap(site.folder, step, signal.SIGKILL).touch()
        assert site.start(prepare=partial(traps.install, site.folder, fenced=True)).wait() == -signal.SIGKILL
    site.catch_up()
    assert site.differences() == []


def test_sigterm_finishes_the_commit_under_way(site):
    site.send()
    traps.trap(site.folder, "intake has written the segment", signal.SIGSTOP).touch()
    worker = site.start(prepare=partial(traps.install, site.folder, fenced=True))
    wait_for(traps.trap(site.folder, worker.pid, signal.SIGSTOP).exists)
    worker.signal(signal.SIGTERM)
    wait_for(lambda: worker.signal(signal.SIGCONT) or worker.status is not None)
    assert worker.status == 0, worker.said
    assert site.offsets_read() > 0


def _terminate_on_loading():
    sys.addaudithook(lambda event, of: event == "open" and str(of[0]).endswith("scorestream.yaml") and _terminate())


def _terminate():
    signal.raise_signal(signal.SIGTERM)


def test_sigterm_before_the_worker_exists_exits_0(site):
    assert site.start(prepare=_terminate_on_loading).wait() == 0


def test_sigterm_while_waiting_for_kafka_exits_0(site, closed_address):
    worker = site.start(brokers=closed_address, broker_timeout=0.3)
    wait_for(lambda: closed_address in readiness(worker))
    assert worker.stop() == 0


def test_a_full_disk_stops_the_worker_and_loses_nothing(site):
    site.send()
    site.catch_up()
    site.send(2_000)
    worker = site.start(prepare=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (150_000, 150_000)))
    assert worker.wait() == 1
    assert worker.said.splitlines()[-1].startswith("scorestream: the store's disk is full")
    assert "Traceback" not in worker.said
    site.catch_up()
    assert site.differences() == []


def test_a_worker_stops_once_a_newer_release_has_migrated_the_store(site):
    worker = site.start()
    wait_for(lambda: not readiness(worker))
    with site.store.write() as connection:
        connection.execute(sa.text("UPDATE scorestream_version SET version_num = '9999'"))
    site.send()
    for one in (worker, site.start()):
        assert one.wait() == 1
        assert "format 9999, from a newer release" in one.said.splitlines()[-1]
    assert site.offsets_read() == 0


def test_an_unreachable_broker_and_a_missing_topic_are_one_line(site, closed_address, cli):
    env = site.env | {"SCORESTREAM_BROKERS": closed_address, "SCORESTREAM_BROKER_TIMEOUT": 0.3}
    code, _, said = cli("run", "--until-caught-up", env=env)
    assert (code, said.count("\n")) == (1, 1)
    assert f"no answer from Kafka at {closed_address}" in said

    site.config.write_text(site.config.read_text().replace(site.topic, f"{site.topic}-typo"))
    code, _, said = cli("run", "--until-caught-up", env=site.env)
    assert (code, said) == (1, f"scorestream: cannot read topic '{site.topic}-typo': it does not exist\n")


def test_a_bad_message_is_set_aside_and_the_rest_is_scored(site):
    good = [value for _, (_, value) in zip(range(2), site.changes, strict=False)]
    send(site.settings, site.topic, [good[0], b"\xff{", good[1]], partition=2)
    said = site.catch_up().said
    assert f"topic {site.topic} partition 2 offset 1: it is not" in said
    assert site.differences() == []
    with site.store.read() as connection:
        assert dead_letters.count(connection, "ticket") == 1
    [letter] = read_all(site.settings, site.settings.topic("dead-letters"))
    about = {name: text.decode() for name, text in letter.headers()}
    assert (letter.value(), about["topic"], about["partition"], about["offset"]) == (b"\xff{", site.topic, "2", "1")
    assert about["reason"] in said
