"""The faults. Each does its harm, undoes it, and gives a name to count it under, or None if it could not strike."""

import os
import signal
import threading
import time
from contextlib import suppress
from functools import partial

from confluent_kafka.admin import NewPartitions

from scorestream.connectors.kafka.admin import Admin
from scorestream.errors import ScorestreamError
from tests.chaos.mistakes import Mistakes
from tests.chaos.traps import RECOLLECTION_STEPS, STEPS, trap

SESSION_SECONDS = 2  # of the run's consumer groups; at the usual 10, faults would come faster than rebalances end
HOLDING_A_BATCH = "intake has decoded a batch"

_FREEZES = [HOLDING_A_BATCH, "scoring has computed", "the publisher has queued a message"]
_HOLDING_THE_TURN = "intake has written the offsets"
_TRAP_SECONDS = 40


class Faults:
    def __init__(self, cluster, broker=None, database=None):
        self._cluster, self._supervisor, self._broker, self._database = cluster, cluster.supervisor, broker, database
        self._broker_lock, self._database_lock, self._freezing = threading.Lock(), threading.Lock(), threading.Lock()
        self._mistakes = Mistakes(cluster)
        self.ending = threading.Event()  # traps are then given up

    def sequence(self, random):
        """Every fault at least once. One of each kind comes first, so that a short run has them all."""
        kills = [partial(self.kill_when, step) for step in STEPS]
        freezes = [partial(self.freeze_when, step) for step in _FREEZES]
        random.shuffle(kills)
        first = [self.kill, self.join, self.leave, self.restart_broker, self.restart_database, self.add_partition]
        first += [freezes[0], *kills[:4]]
        rest = [*kills[4:], *freezes, partial(self.freeze_when, _HOLDING_THE_TURN), self.restart_database]
        rest += 4 * [self.kill] + 3 * [self.freeze, self.join, self.leave]
        rest += 2 * [self.delete_state, self.truncate_state] + [self.restore_database]
        first, rest = random.sample(first, len(first)), random.sample(rest, len(rest))
        # Each of these rebuilds a table, which takes too long for the shortest run.
        return [*first, *rest[:8], self._mistakes.edit, self._mistakes.undo, self._mistakes.erase, *rest[8:]]

    def kill(self, random):
        return self._supervisor.signal(random, signal.SIGKILL) and "SIGKILL at a random moment"

    def kill_when(self, step, _):
        return self._set_trap(step, signal.SIGKILL) and f"SIGKILL when {step}"

    def freeze(self, random):
        if worker := self._supervisor.signal(random, signal.SIGSTOP):
            self._thaw([worker], SESSION_SECONDS * random.uniform(1.5, 3))
        return worker and "SIGSTOP at a random moment"

    def freeze_when(self, step, random):
        with self._freezing:
            if not self._set_trap(step, signal.SIGSTOP):
                return None
            frozen = self._supervisor.caught(signal.SIGSTOP)
        # A writer is frozen for longer than the store lets it keep its turn.
        self._thaw(frozen, 10 if step == _HOLDING_THE_TURN else SESSION_SECONDS * random.uniform(2.5, 4))
        return f"SIGSTOP when {step}"

    def join(self, random):
        self._supervisor.size += 1
        self.ending.wait(random.uniform(4, 10))
        self._supervisor.size -= 1  # the next to go is not replaced
        return "a worker joins"

    def leave(self, random):
        return self._supervisor.signal(random, signal.SIGTERM) and "a worker leaves on SIGTERM"

    def restart_broker(self, random):
        broker, crash = self._broker, random.random() < 0.5
        with self._broker_lock:
            broker.kill() if crash else broker.stop()
            broker.start()
        return f"the broker {'crashes' if crash else 'restarts'}"

    def restart_database(self, random):
        database, crash = self._database, random.random() < 0.5
        with self._database_lock:
            database.stop(crash=crash)
            time.sleep(random.uniform(0, 2))
            database.start()
        return f"the database {'crashes' if crash else 'restarts'}"

    def delete_state(self, random):
        files = list(self._cluster.state.rglob("*.arrow"))
        for file in (gone := files if random.random() < 0.5 else files[::2]):
            file.unlink(missing_ok=True)
        return gone and "state files are deleted"

    def truncate_state(self, random):
        self._supervisor.may_end_with.add(-signal.SIGBUS)  # a worker may be reading the file in that very moment
        for file in self._cluster.state.rglob("*.arrow"):
            with suppress(FileNotFoundError):
                os.truncate(file, random.randrange(file.stat().st_size + 1))
                if random.random() < 0.3:
                    return "state files are truncated"
        return None

    def restore_database(self, random):
        """The workers go on with the state that they made since the backup. What people did is not taken back."""
        database = self._database
        with self._mistakes.turn, self._database_lock:
            database.stop()
            put_back = database.back_up()
            database.start()
            time.sleep(random.uniform(5, 10))
            database.stop()
            put_back()
            database.start()
        return "the database is restored from a backup"

    def add_partition(self, random):
        topic = random.choice(sorted(self._cluster.topics.values()))
        with self._broker_lock, Admin(self._cluster.settings) as admin, suppress(ScorestreamError):
            more = NewPartitions(topic, admin.describe([topic])[topic].partition_count + 1)
            if not admin.client.create_partitions([more])[topic].exception():
                return "a partition is added"
        return None

    def recollect(self, _):
        """Of one table only, since a replay would repair whatever earlier faults had done to the others."""

        def set_traps():
            for step in RECOLLECTION_STEPS:
                trap(self._supervisor.traps, step, signal.SIGKILL).touch()

        self._mistakes.recollect(set_traps)
        return "a recollection"

    def _set_trap(self, step, number):
        """Sets a trap, and says whether a worker ran into it."""
        file, deadline = trap(self._supervisor.traps, step, number), time.monotonic() + _TRAP_SECONDS
        try:
            file.touch(exist_ok=False)
        except FileExistsError:
            return None
        while file.exists() and time.monotonic() < deadline and not self.ending.wait(0.05):
            pass
        try:
            file.unlink()
        except FileNotFoundError:
            return True
        return None

    def _thaw(self, workers, seconds):
        time.sleep(seconds)
        for worker in workers:
            self._supervisor.thaw(worker)
