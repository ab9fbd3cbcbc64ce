"""A recollection's job. It belongs to its generation, so whichever process does a step writes the log."""

from itertools import dropwhile

import sqlalchemy as sa

from scorestream.clock import Clock, to_datetime
from scorestream.errors import ScorestreamError
from scorestream.pipeline import job_log
from scorestream.pipeline.failures import contained
from scorestream.pipeline.job_log import JobLog
from scorestream.pipeline.materialize.cells import Score
from scorestream.pipeline.rebuild.comparison import Difference, compare_generations
from scorestream.query.snapshot import Reader
from scorestream.storage import dead_letters, differences, generations, jobs, streams
from scorestream.storage.database import Store, StoreError
from scorestream.storage.generations import Generation
from scorestream.storage.jobs import LogLine

EXAMPLE = "  "  # starts a line that gives one changed score, with its elements
_BUILT = "The new generation is scored"


def job_of(connection: sa.Connection, generation: Generation) -> int | None:
    job = jobs.recollection_of(connection, generation.id)
    return job.id if job else None


def begin(connection: sa.Connection, generation: Generation, work: list[str], since: int | None) -> None:
    d, now = generation.definitions, generation.created_at
    log = JobLog(lambda: now)
    job_log.opening(log, d, job_log.every_indicator(d))
    for line in work or ["No table or source is affected"]:
        log.say(line)
    if since is not None:
        log.say(f"The replay starts at {to_datetime(since).isoformat()}")
    name = f"{generation.cause}{' (dry run)' * generation.held}"
    about = {"kind": "recollection", "name": name, "state": "collecting", "generation": generation.id}
    jobs.add(connection, log.lines, began_at=now, alive_at=now, **about)


def uncompared_job(connection: sa.Connection, generation: Generation) -> int | None:
    job = job_of(connection, generation)
    return None if job is None or _is_compared(connection, job) else job


def compare(store: Store, generation: Generation, job: int, clock: Clock) -> bool:
    """Logs which scores the built generation changes. False if it is no longer the one that is building."""
    # Erased records must leave no trace in a log, and cleaning changes no score.
    silent = generation.cause in ("erasure", "cleaning")
    with store.read() as connection:
        upgraded = not generations.can_be_scored(connection, generations.served(connection))
    log, compared, failure = JobLog(clock), {}, None
    try:
        with contained():
            compared = {} if silent or upgraded else compare_generations(Reader(store, clock))
    except StoreError:
        raise
    except ScorestreamError as error:  # it may be just what the new generation mends
        failure = error
    log.say(f"{_BUILT}; {job_log.memory()}")
    for name, difference in compared.items():
        _describe(log, name, difference)
    if upgraded:
        log.say("The served scores were made by other rules; after the swap, 'scorestream audit' lists what changed")
    elif failure:
        log.say(f"The scores could not be compared with the served ones: {failure}", "warning")
    elif not compared and not silent:
        log.say("No score changed")
    with store.read() as connection:
        if generations.active(connection)[1:] != [generation]:  # so what was compared was something else
            return False
    with store.write() as connection:
        if not _is_compared(connection, job):
            jobs.update(connection, job, log.lines, inserts=log.inserts, updates=log.updates, deletes=log.deletes)
            if blocks := [block for found in compared.values() for block in found.blocks]:
                differences.add(connection, job, blocks)
    return True


def end(connection: sa.Connection, generation: Generation, now: int) -> None:
    if job := jobs.recollection_of(connection, generation.id):
        log = JobLog(lambda: now, inserts=job.inserts, updates=job.updates, deletes=job.deletes)
        served, every = generations.served(connection), streams.every(connection)
        for table, number in generation.streams.items():
            if number not in served.streams.values():
                for note in every[number].notes:
                    log.say(f"Table '{table}': {note}", "warning")
                if count := dead_letters.count(connection, table, job.began_at):
                    log.reject(f"Rejected {count:,} records of table '{table}'", count)
        log.say("A dry run: nothing is changed" if generation.held else f"Serving generation {generation.id}")
        last = log.end(generation.definitions, job.began_at)
        jobs.update(connection, job.id, log.lines, **last)


def stop(connection: sa.Connection, generation: Generation, why: str, now: int) -> None:
    if job := jobs.recollection_of(connection, generation.id):
        log = JobLog(lambda: now)
        last = log.end(generation.definitions, job.began_at, why)
        jobs.update(connection, job.id, log.lines, **last)


def report_in(lines: list[LogLine]) -> list[LogLine]:
    """The part of an ended job's log that says what changed."""
    return list(dropwhile(lambda line: not line.text.startswith(_BUILT), lines))[1:-1]


def _describe(log: JobLog, name: str, found: Difference) -> None:
    log.inserts += found.inserts
    log.updates += found.updates
    log.deletes += found.deletes
    first, last = found.periods[min(found.periods)], found.periods[max(found.periods)]
    counts = f"{found.updates:,} scores changed, {found.inserts:,} added, {found.deletes:,} removed"
    log.say(f"{name}: {counts}, in {len(found.periods):,} periods from {first} to {last}")
    for subject, period, (elements, before, after) in found.examples:
        pairs = zip(subject.grouping, elements, strict=True)
        cell = [period, *(f"{by}={element or 'Unmatched'}" for by, element in pairs), *filter(None, [subject.domain])]
        log.say(f"{EXAMPLE}{' '.join(cell)}: {_shown(before)} -> {_shown(after)}")


def _shown(score: Score) -> str:
    return "none" if score is False else "empty" if score is None else f"{score:.15g}"


def _is_compared(connection: sa.Connection, job: int) -> bool:
    return any(line.text.startswith(_BUILT) for line in jobs.log_of(connection, job))
