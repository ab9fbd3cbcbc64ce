"""The three stages of a batch. Each commits its effects together with the batch's move, so none is done twice."""

import logging
import threading

import polars as pl

from scorestream.clock import to_datetime
from scorestream.features.controls.context import Context, contained
from scorestream.features.controls.evaluation import evaluate
from scorestream.features.controls.evidence import samples
from scorestream.features.controls.planning import period_start
from scorestream.features.controls.statuses import record_results, update_items
from scorestream.features.controls.tables import results as control_results
from scorestream.features.controls.tables import runs as control_runs
from scorestream.features.controls.tables.runs import Run, Stage
from scorestream.features.controls.tasks import open_tasks
from scorestream.model.definitions.controls import Template
from scorestream.query.snapshot import Reader
from scorestream.storage.frames import pack, unpack
from scorestream.storage.statements import insert_frame

log = logging.getLogger(__name__)


class Stages:
    """Safe to share between threads. Without `queued`, a batch that moves on is kept from the workers for a while."""

    def __init__(self, reader: Reader, *, queued: bool, context: Context | None = None) -> None:
        self._reader, self._store, self._queued = reader, reader.store, queued
        self._contexts = {context.run.id: context} if context else {}
        self._lock = threading.Lock()

    def work(self, batch: int, stage: Stage) -> None:
        """Does nothing if the batch is not at that stage."""
        with self._store.read() as connection:
            found = control_runs.work_of(connection, batch, stage)
        if found:
            context, rows = self._context(found[0]), unpack(found[1])
            step = {"indicators": self._evaluate, "supporting-data": self._support, "evidence": self._collect}[stage]
            step(batch, context, context.definitions.controls.templates[rows["template"][0]], rows)

    def keep_only(self, runs: set[int]) -> None:
        """Frees the records that are held for other runs."""
        with self._lock:
            self._contexts = {run: context for run, context in self._contexts.items() if run in runs}

    def _evaluate(self, batch: int, context: Context, template: Template, subjects: pl.DataFrame) -> None:
        run, name, d = context.run, subjects["template"][0], context.definitions
        found = evaluate(context, template, subjects)
        since = period_start(d, name, run.at) if run.cause == "schedule" else None
        with self._store.write() as connection:
            if not control_runs.advance(connection, batch, "indicators", self._handed_over()):
                return
            before = control_results.standing(connection, found["item"], name)
            if since is not None:  # two scheduled runs may overlap
                found = found.join(before.filter(pl.col("scheduled_at") >= since), on="item", how="anti")
            if found.is_empty():
                control_runs.finish(connection, batch, "supporting-data", run.id, self._reader.clock())
                return
            if template.type == "manual":
                found = open_tasks(connection, run, d, template, found)
            record_results(connection, run, found, before)
            control_runs.replace_work(connection, batch, pack(found))
        if len(errors := found.filter(pl.col("outcome") == "error")):
            log.warning(
                "Run %d: %d indicators of '%s' failed to run: %s", run.id, len(errors), name, errors["detail"][0]
            )

    def _support(self, batch: int, context: Context, template: Template, found: pl.DataFrame) -> None:
        run = context.run
        problem = _call_hooks(context, batch, found)
        with self._store.write() as connection:
            if template.table is not None and template.sample.count and len(_evidenced(found)):
                moved = control_runs.advance(connection, batch, "supporting-data", self._handed_over())
            else:
                moved = control_runs.finish(connection, batch, "supporting-data", run.id, self._reader.clock())
            if moved:
                update_items(connection, run, found, context.definitions.controls.close_issues_on_pass)
            if moved and problem:
                control_runs.note_problem(connection, run.id, problem)

    def _collect(self, batch: int, context: Context, template: Template, found: pl.DataFrame) -> None:
        run, rows = context.run, _evidenced(found)
        with contained() as reasons:
            rows = samples(context, template, rows)
        problem = pl.lit(next(iter(reasons), None), pl.String)
        rows = rows.with_columns(run=pl.lit(run.id), at=pl.lit(run.at), problem=problem)
        with self._store.write() as connection:
            if control_runs.finish(connection, batch, "evidence", run.id, self._reader.clock()):
                insert_frame(connection, control_results.evidence, rows)
                for reason in reasons:
                    control_runs.note_problem(connection, run.id, f"evidence is missing: {reason}")

    def _context(self, run: Run) -> Context:
        with self._lock:
            if run.id not in self._contexts:
                self._contexts[run.id] = Context(self._reader, run)
            return self._contexts[run.id]

    def _handed_over(self) -> int | None:
        return None if self._queued else self._reader.clock()


def _evidenced(found: pl.DataFrame) -> pl.DataFrame:
    return found.filter(pl.col("outcome") != "error")


def _call_hooks(context: Context, batch: int, found: pl.DataFrame) -> str | None:
    """Gives what went wrong with the last hook that failed."""
    run, hooks, problem = context.run, context.definitions.controls.hooks, None
    results = found.filter(pl.col("outcome").is_not_null()).drop("problem", "indicators")
    for hook in hooks if len(results) else ():
        facts = {"run": run.id, "batch": batch, "cause": run.cause, "at": to_datetime(run.at)}
        with contained() as reasons:
            reasons += [called.error for called in context.call(hook, [(facts, results.to_dicts())]) if called.error]
        for reason in reasons:
            problem = f"the hook '{hook}' failed: {reason}"
            log.warning("Run %d: %s", run.id, problem)
    return problem
