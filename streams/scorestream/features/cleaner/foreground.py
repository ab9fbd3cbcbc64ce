"""Runs the cleaner's rules without workers, for a command that waits for the result."""

import threading
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple, get_args

from scorestream.clock import Clock
from scorestream.errors import ScorestreamError
from scorestream.features.cleaner import runs, tables
from scorestream.features.cleaner.opening import LazyCleanable
from scorestream.features.cleaner.pool import WorkerPool
from scorestream.features.cleaner.renewal import renew
from scorestream.features.cleaner.spec import Cleanable, spec_of
from scorestream.features.cleaner.tables import CleanerRun
from scorestream.model.definitions.model import Definitions
from scorestream.pipeline.steps import catch_up
from scorestream.storage import erasures, generations, seen_time
from scorestream.storage.database import Store

_ATTEMPTS = 20  # under live traffic, the served generation may keep ahead of a new one for a while


def clean(store: Store, d: Definitions, clock: Clock, names: Sequence[str] = ()) -> list[CleanerRun]:
    """Runs the named rules, or all that are active, to their end. An interrupted run is finished first.

    A run whose job is switched off meanwhile is given back open.
    """
    with store.read() as connection:
        chosen = runs.chosen_rules(connection, d, names)
        interrupted = [run.rule for run in tables.open_runs(connection) if run.rule in chosen]
    numbers = _work(store, d, clock, interrupted) + _work(store, d, clock, chosen)
    if any(d.cleaner.rules[name].kind != "rows" for name in chosen):
        restate(store, clock)
    with store.read() as connection:
        return [run for number in dict.fromkeys(numbers) for run in tables.latest_runs(connection, id=number)]


class Counted(NamedTuple):
    """By rule."""

    counts: dict[str, int]
    errors: dict[str, str]  # of those that could not be counted

    @property
    def failure(self) -> str:
        return "; ".join(f"rule '{name}': {error}" for name, error in self.errors.items())


def count(store: Store, d: Definitions, clock: Clock, names: Sequence[str] = (), *, confirmed: bool = False) -> Counted:
    """What `clean` would delete. A named rule is counted even if it is switched off.

    `confirmed` says that the clock is right, however long the store has been idle.
    """
    with store.read() as connection:
        chosen = runs.known_rules(d, names) or runs.active_rules(connection, d)
        trusted = seen_time.judge(connection, clock(), confirmed=confirmed).trusted
    every = {name: spec_of(d, name, trusted) for name in chosen}
    foreseen = dict(sorted(cutoff for spec in every.values() for cutoff in spec.floors.items()))
    counted = Counted({}, {})
    for name, spec in every.items():
        try:
            with closing(LazyCleanable(store, d, spec, foreseen)) as opened:
                counted.counts[name] = _count(opened.target)
        except ScorestreamError as error:
            counted.errors[name] = str(error)
    return counted


def restate(store: Store, clock: Clock) -> bool:
    """Has tables leave out what was erased or cleaned. False if that must wait for a recollection."""
    for _ in range(_ATTEMPTS):
        renew(store, clock)
        catch_up(store, clock)
        if not renew(store, clock):
            return True
        with store.read() as connection:
            if any(one.cause not in get_args(erasures.Cause) for one in generations.active(connection)[1:]):
                break
    return False


def _work(store: Store, d: Definitions, clock: Clock, names: Sequence[str]) -> list[int]:
    if not names:
        return []
    with store.write() as connection:
        numbers = runs.begin(connection, d, names, clock(), by_hand=True)
    woken = threading.Event()
    with closing(WorkerPool(store, clock, woken.set)) as pool:
        while pool.step(d, numbers):
            woken.wait(0.25)
            woken.clear()
    return numbers


def _count(target: Cleanable) -> int:
    total, position = 0, None
    while True:
        chunks, position = target.split(position)
        total += sum(target.clean(bounds, dry=True) for bounds in chunks)
        if position is None:
            return total
