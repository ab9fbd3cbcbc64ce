"""A pull that is killed at random, against an instance that keeps changing, must end equal to its table."""

import os
import random
import threading
import time
from contextlib import contextmanager, suppress
from copy import deepcopy

import pytest

from scorestream.clock import HOUR, MINUTE, SECOND, system_clock
from scorestream.features.pull.destinations import ToStore
from scorestream.storage.database import Store
from tests.pull.desk import Workload, held_by, held_upstream, write_definitions
from tests.support.forked import Forked
from tests.support.kafka import unique

SEEDS = range(*map(int, os.environ.get("PULL_SEEDS", "0:2").split(":")))


class Killed(BaseException):
    pass


@pytest.mark.parametrize("seed", SEEDS)
def test_killed_before_any_commit(desk, instance, seed, monkeypatch):
    """With even seeds every change leaves a trace, so the polls must do without another comparison."""
    chance, traceless, write = random.Random(seed), seed % 2, desk.store.write
    desk.define(table="sequence: sys_mod_count" * (seed % 4 < 2))
    workload = Workload(instance, chance, late=280, traceless=traceless)
    for _ in range(30):
        workload.change()
    instance.now += HOUR

    def change(*_):
        instance.now += chance.choice([0, 0, SECOND, MINUTE])
        for _ in range(chance.choice([0, 0, 1, 2])):
            workload.change()

    @contextmanager
    def write_or_die():
        with write() as connection:
            yield connection
            if chance.random() < 0.1:
                raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(instance, "before_request", change)
        patch.setattr(desk.store, "write", write_or_die)
        for _ in range(12):
            with suppress(Killed):
                desk.pull(compare=traceless and chance.random() < 0.3, force=True)
    desk.pull(compare=traceless, force=True)
    desk.agrees()


@pytest.mark.parametrize("change", ["insert", "silent update", "deletion"])
def test_a_change_that_is_taken_back_after_a_kill_between_sending_and_noting_it(desk, instance, monkeypatch, change):
    key, _, send = instance.insert(), instance.insert(), ToStore.send
    desk.pull(after=HOUR)
    before = deepcopy(instance.rows)
    if change == "insert":
        key = instance.insert()
    elif change == "deletion":
        instance.delete(key)
    else:
        instance.rows[key]["group"] = "desk"

    def send_and_die(*arguments):
        send(*arguments)
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(ToStore, "send", send_and_die)
        desk.pull(after=MINUTE, compare=change == "silent update")
    if change == "insert":
        instance.delete(key)
    instance.rows = before
    desk.pull(after=MINUTE)
    desk.agrees()


@pytest.mark.slow
@pytest.mark.parametrize("way", ["collected", "produced"])
def test_real_kills(instance, mock_server, tmp_path, cli, request, way):
    chance, path, env = random.Random(way), tmp_path / "scorestream.yaml", dict(mock_server.variables)
    if way == "produced":
        env |= {"SCORESTREAM_BROKERS": request.getfixturevalue("brokers"), "SCORESTREAM_NAME": unique()}
    write_definitions(path, "every: 1 second, overlap: 4 seconds, compare_every: 3 seconds", f"topics: [{unique()}]")
    instance.clock, done = system_clock, threading.Event()
    workload = Workload(instance, chance, late=3, traceless=True)
    for _ in range(300):
        workload.change()

    def keep_changing():
        while not done.wait(0.03):
            with instance.lock:
                workload.change()

    threading.Thread(target=keep_changing, daemon=True).start()
    for _ in range(25):
        with Forked("pull", "--follow", "--config", str(path), env=env, log=tmp_path / "log") as pull:
            last = len(instance.requests) + chance.randrange(1, 25)
            while len(instance.requests) < last:
                assert pull.status is None, pull.said
                time.sleep(0.001)
            time.sleep(chance.random() / 50)
    done.set()
    with instance.lock:
        upstream = held_upstream(instance)
    assert cli("pull", "--compare", "--config", path, env=env).code == 0
    assert way == "collected" or cli("run", "--until-caught-up", "--config", path, env=env).code == 0
    with Store(f"sqlite:///{path.with_suffix('.db')}") as store:
        assert held_by(store) == upstream
