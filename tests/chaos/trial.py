"""A fault run: servers, three workers and traffic; faults that overlap; then the comparison."""

import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, count
from random import Random

from scorestream.connectors.kafka.admin import Admin
from scorestream.model.definitions.load import load
from scorestream.settings import Settings
from scorestream.storage import erasures, generations, streams
from scorestream.storage.database import Store
from tests.chaos.faults import SESSION_SECONDS, Faults
from tests.chaos.mistakes import EDITED, REPLAYED
from tests.chaos.supervisor import Supervisor
from tests.chaos.traffic import PAUSE, Traffic
from tests.chaos.traps import RECOLLECTION_STEPS, trap
from tests.support.tickets import Expected, definitions_of
from tests.support.waiting import wait_for

WORKERS = 3
_PACE = 2.2  # seconds between faults, on average


@dataclass(frozen=True)
class Outcome:
    faults: Counter
    messages: int
    aborted: int  # transactions
    scores: int  # that were compared, in the store and on the topic alike
    problems: list[str]


class Cluster:
    """`stack` takes it all down. Unless `fenced`, the workers lack intake's comparison of offsets."""

    def __init__(self, stack, folder, brokers, url, fenced=True):
        self.settings = Settings(brokers=brokers, name=f"chaos-{url[-8:]}", broker_timeout=30)
        self.topics = {table: f"{self.settings.name}-{table}" for table in ("steady", REPLAYED, EDITED)}
        self.folder, self.state, self.erased = folder, folder / "state", set()
        with Admin(self.settings) as admin:
            for topic in self.topics.values():
                admin.ensure_record_topic(topic, WORKERS)
        config = folder / "scorestream.yaml"
        config.write_text(definitions_of(self.topics))
        self.definitions = load(config)
        env = {"CONFIG": config, "STORE": url, "BROKERS": brokers, "NAME": self.settings.name, "STATE_DIR": self.state}
        env |= {"KAFKA_SESSION_TIMEOUT_MS": 1_000 * SESSION_SECONDS, "KAFKA_HEARTBEAT_INTERVAL_MS": 300}
        env = {f"SCORESTREAM_{name}": value for name, value in env.items()}
        self.supervisor = stack.enter_context(Supervisor(folder, env, WORKERS, fenced))
        self.store = stack.enter_context(Store(url))

    def has_versions(self):
        with self.store.read() as connection:
            heads = [stream.head for stream in streams.every(connection).values()]
        return heads and all(heads)

    def is_recollecting(self):
        with self.store.read() as connection:
            return len(generations.active(connection)) > 1

    def unfinished(self):
        with self.store.read() as connection:
            erasing = bool(erasures.wanted(connection))
        return ["the recollection has not ended"] * self.is_recollecting() + ["the erasure has not ended"] * erasing


def trial(folder, broker, database, *, seed, faults, fenced=True, pause=PAUSE, say=lambda line: None):
    """The seed gives the messages and the order of the faults. Where each one lands depends on timing too."""
    with ExitStack() as stack:
        cluster = Cluster(stack, folder, broker.address, database.database(), fenced)
        with Traffic(cluster.settings, cluster.topics.values(), seed, pause) as traffic:
            wait_for(cluster.has_versions, "the first versions", timeout=120, interval=0.2)
            struck = _inject(Faults(cluster, broker, database), Random(seed), faults, say)
        expected = Expected(cluster.settings, cluster.topics, cluster.erased)
        problems = _lasting_differences(cluster, expected, timeout=120 if fenced else 20)
        for step in RECOLLECTION_STEPS:
            struck[f"SIGKILL when {step}"] += not trap(cluster.supervisor.traps, step, signal.SIGKILL).exists()
        cluster.supervisor.stop_all()
        problems = problems or expected.differences(cluster.store)
        messages = sum(map(len, expected.messages.values()))
        return Outcome(+struck, messages, traffic.aborted, len(expected.scores), cluster.supervisor.failures + problems)


def _inject(faults, random, wanted, say):
    """Begins one fault after another, without waiting for the last to be over, until that many have struck."""
    sequence, begun = chain.from_iterable(faults.sequence(random) for _ in count()), []

    def inject(fault, own_random):
        if name := fault(own_random):
            say(name)
        return name

    with ThreadPoolExecutor(32) as threads:
        try:
            while sum(bool(fault.done() and fault.result()) for fault in begun) < wanted:
                fault = faults.recollect if len(begun) == wanted // 2 else next(sequence)
                begun.append(threads.submit(inject, fault, Random(random.random())))
                time.sleep(random.uniform(0, 2 * _PACE))
        finally:
            faults.ending.set()
    return Counter(filter(None, (fault.result() for fault in begun)))


def _lasting_differences(cluster, expected, timeout):
    """The workers are given time to catch up, and nothing else: none is restarted."""
    deadline = time.monotonic() + timeout
    while True:
        found = cluster.unfinished() or expected.differences(cluster.store)
        if not found or time.monotonic() > deadline:
            return found
        time.sleep(1)
