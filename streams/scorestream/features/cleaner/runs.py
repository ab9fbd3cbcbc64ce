"""Beginning runs, by the hour or on request, and switching jobs on and off."""

from collections.abc import Sequence

import sqlalchemy as sa

from scorestream.clock import HOUR, SECOND
from scorestream.errors import UsageError
from scorestream.features.cleaner import tables
from scorestream.features.cleaner.spec import RunSpec, spec_of
from scorestream.features.cleaner.tables import WHOLE_CLEANER, CleanerRun
from scorestream.model.definitions.model import Definitions
from scorestream.pipeline.clock_check import trusted_time
from scorestream.storage import claims, generations
from scorestream.storage.database import Store
from scorestream.suggest import known

CHANGED = "its rule was changed or removed"

_SCHEDULE = "cleaner"


def stored_definitions(connection: sa.Connection) -> Definitions:
    """Those that workers clean by. A changed rule holds at once, without waiting for a rebuild."""
    adopted = [generation for generation in generations.active(connection) if not generation.held]
    return (adopted[-1] if adopted else generations.served(connection)).definitions


def active_rules(connection: sa.Connection, d: Definitions) -> list[str]:
    """Those that are switched off neither in the definitions nor in the store."""
    off = {name for name, job in tables.every_job(connection).items() if not job.active}
    whole = d.cleaner.active and WHOLE_CLEANER not in off
    return [name for name, rule in d.cleaner.rules.items() if whole and rule.active and name not in off]


def known_rules(d: Definitions, names: Sequence[str]) -> list[str]:
    return [known("cleaner rule", name, d.cleaner.rules) for name in dict.fromkeys(names)]


def chosen_rules(connection: sa.Connection, d: Definitions, names: Sequence[str]) -> list[str]:
    """The named rules, which must be active; without names, all that are."""
    active = active_rules(connection, d)
    for name in known_rules(d, names):
        if name not in active:
            raise UsageError(f"rule {name!r} is switched off, by 'active: false' or by 'scorestream clean --off'")
    return [name for name in active if not names or name in names]


def switch(store: Store, d: Definitions, names: Sequence[str], active: bool) -> None:
    """The named rules' jobs, or without names the whole cleaner. Open runs wait while they are off."""
    with store.write() as connection:
        for name in known_rules(d, names) or [WHOLE_CLEANER]:
            tables.switch(connection, name, active)


def is_current(d: Definitions, run: CleanerRun) -> bool:
    """Whether these definitions would have given the run the same `RunSpec`."""
    # A run that began under a clock that was ahead has a time after its beginning, once that has been taken back.
    now = min(run.began_at, RunSpec.model_validate_json(run.terms).now)
    return run.rule in d.cleaner.rules and spec_of(d, run.rule, now).model_dump_json() == run.terms


def needs_work(connection: sa.Connection, d: Definitions, run: CleanerRun) -> bool:
    """Whether the workers should carry an open run on, or end it."""
    return not run.by_hand and (run.rule in active_rules(connection, d) or not is_current(d, run))


def begin(connection: sa.Connection, d: Definitions, names: Sequence[str], now: int, *, by_hand: bool) -> list[int]:
    """A run for each rule. One that is still open is that run, if the rule is as it was."""
    trusted = trusted_time(connection, now)
    unfinished, numbers = {run.rule: run for run in tables.open_runs(connection)}, []
    for name in names:
        if run := unfinished.get(name):
            attended = run.by_hand and not by_hand and now < run.alive_at + d.cleaner.lease * SECOND
            if attended or is_current(d, run):
                tables.update_run(connection, run.id, by_hand=attended or (run.by_hand and by_hand))
                numbers.append(run.id)
                continue
            tables.end_run(connection, run.id, "error", CHANGED, now)
        numbers.append(tables.add_run(connection, name, spec_of(d, name, trusted).model_dump_json(), by_hand, now))
    return numbers


def next_run(connection: sa.Connection, now: int) -> int:
    """When workers next begin runs: now, unless one has begun this hour's."""
    hour = now // HOUR * HOUR
    return hour + HOUR if (claims.claimed_until(connection, _SCHEDULE) or 0) >= hour else now


def schedule(store: Store, d: Definitions, now: int) -> list[int]:
    """Begins this hour's runs, unless a worker has done so."""
    hour = now // HOUR * HOUR
    with store.read() as connection:
        seen = claims.claimed_until(connection, _SCHEDULE)
    if seen is None or seen < hour:
        with store.write() as connection:
            if claims.claim(connection, _SCHEDULE, seen, hour):
                return begin(connection, d, active_rules(connection, d), now, by_hand=False)
    return []
