"""Begins a run, on request or by the schedule: finds the indicators that are to run, and splits them into batches."""

import hashlib
import secrets
from collections.abc import Callable, Collection
from dataclasses import replace

import polars as pl
import sqlalchemy as sa

from scorestream.clock import MINUTE
from scorestream.engine.periods import Periods
from scorestream.engine.versions import KEY, SEPARATOR
from scorestream.errors import UsageError
from scorestream.features.controls.context import Context, contained
from scorestream.features.controls.records import as_text
from scorestream.features.controls.tables import items as control_items
from scorestream.features.controls.tables import results, runs, tasks
from scorestream.features.controls.tables.runs import Cause, Run
from scorestream.model.definitions.controls import LARGEST_BATCH, Controls, Item
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import filter_condition, item_nodes, item_texts
from scorestream.model.definitions.schedule import next_time
from scorestream.model.expressions.evaluate import to_polars
from scorestream.query.snapshot import Reader
from scorestream.storage import claims
from scorestream.storage.frames import pack
from scorestream.suggest import known

# A batch has these columns, and one template. `problem` says why an item's records could not be listed.
SUBJECT = pl.Schema(
    {name: pl.String() for name in ("item", "template", "kind", "title", "owner", "entity", "problem")}
    | {"indicators": pl.Int64()}
)
PAIR = ["item", "template"]

_LONGEST_NAME = 300  # characters: PostgreSQL cannot index much more

_CLAIM = "controls"
LONGEST_WAIT = 30 * MINUTE  # for the topics to be read


def begin_run(
    reader: Reader,
    cause: Cause = "demand",
    *,
    templates: Collection[str] = (),
    items: Collection[str] = (),
    seed: str | None = None,
    queued: bool = True,
    claim: Callable[[sa.Connection], None] = lambda connection: None,
) -> Context:
    """A scheduled run takes the indicators that are due, any other all. `templates` and `items` narrow that.

    Without `queued`, workers leave the batches to the caller. `claim` commits with the run, or raises to stop it.
    """
    if seed is not None and not (0 < len(seed) <= 100 and seed.isprintable()):
        raise UsageError("a seed has 1 to 100 printable characters")
    with reader.snapshot() as snapshot:
        d = snapshot.definitions
        if not d.controls.items:
            raise UsageError("the stored definitions have no controls; add some, then 'scorestream recollect' or 'run'")
        segment = max((stream.head for stream in snapshot.streams.values()), default=0)
        run = Run(0, cause, snapshot.now, snapshot.generation.id, segment, seed or secrets.token_hex(8), 0)
        stored = results.scheduled(snapshot.connection)
    context = Context(reader, run)
    every = _indicators(context)
    chosen = _narrowed(every, d.controls, templates, items)
    if cause == "schedule":
        starts = {name: period_start(d, name, run.at) for name in d.controls.templates}
        start = pl.col("template").replace_strict(starts, default=0, return_dtype=pl.Int64)
        chosen = chosen.join(stored.filter(pl.col("scheduled_at") >= start), on=PAIR, how="anti")
    size = batch_size(d.controls, len(chosen))
    by_template = chosen.sort("template", "item").partition_by("template", maintain_order=True)
    work = [pack(part) for of_template in by_template for part in of_template.iter_slices(size)]
    run = replace(run, indicators=len(chosen))
    with reader.store.write() as connection:
        claim(connection)
        _retire(connection, stored, every)
        number = runs.begin(connection, run, work, "indicators", None if queued else run.at)
    context.run = replace(run, id=number)
    return context


def batch_size(controls: Controls, indicators: int) -> int:
    return min(max(controls.min_batch_size, -(-indicators // controls.max_batches)), LARGEST_BATCH)


def period_start(d: Definitions, template: str, instant: int) -> int:
    """An indicator is due until a scheduled run has dealt with it since then."""
    periods = Periods.from_definitions(d, d.controls.templates[template].frequency)
    return periods.start(periods.holding(instant))


def _indicators(context: Context) -> pl.DataFrame:
    listed, frames = [], []
    for name, item in context.definitions.controls.items.items():
        reasons: list[str] = []
        if item.records:
            with contained() as reasons:
                found = _from_records(context, name, item)
                frames += [found.with_columns(template=pl.lit(template)) for template in item.templates]
        if reasons or not item.records:
            facts = (item.kind, item.title, item.owner, item.entity, next(iter(reasons), None), len(item.templates))
            listed += [(name, template, *facts) for template in item.templates]
    return pl.concat([pl.DataFrame(listed, SUBJECT, orient="row"), *frames], how="diagonal_relaxed")


def _from_records(context: Context, name: str, item: Item) -> pl.DataFrame:
    assert item.records is not None
    d, spec = context.definitions, item.records
    records = context.records(spec.table)
    records.check_current()
    frame = records.ready_for(item_nodes(d, spec)).filter(to_polars(filter_condition(d, spec.table, spec)))
    texts = {"entity": pl.col(KEY), "title": pl.lit(item.title, pl.String), "owner": pl.lit(item.owner, pl.String)}
    for key, node in item_texts(d, spec).items():
        texts[key] = as_text(node) if key == "entity" else as_text(node).fill_null(texts[key])
    return frame.select(
        item=item_names(name, frame[KEY]),
        kind=pl.lit(item.kind),
        indicators=pl.lit(len(item.templates), pl.Int64),
        **texts,
    )


def item_names(family: str, keys: pl.Series) -> pl.Series:
    """Of the items that records with those keys give."""
    names = f"{family}/" + keys.str.replace_many(["%", "/", "\0", SEPARATOR], ["%25", "%2F", "%00", "/"])
    long = names.filter(names.str.len_chars() > _LONGEST_NAME)
    short = {text: f"{text[: _LONGEST_NAME - 17]}~{hashlib.sha256(text.encode()).hexdigest()[:16]}" for text in long}
    return names.replace(short) if short else names


def _narrowed(
    every: pl.DataFrame, controls: Controls, templates: Collection[str], items: Collection[str]
) -> pl.DataFrame:
    if templates:
        wanted = [known("template", name, controls.templates) for name in templates]
        every = every.filter(pl.col("template").is_in(wanted))
    if items:
        names = {*every["item"], *controls.items}
        wanted = [known("control or risk", name, names) for name in items]
        every = every.filter(pl.col("item").is_in(wanted) | _family().is_in(wanted))
    return every


def _retire(connection: sa.Connection, stored: pl.DataFrame, every: pl.DataFrame) -> None:
    """Forgets the indicators and items that are no more. Their results and issues stay."""
    unlisted = every.filter(pl.col("problem").is_not_null())["item"].to_list()
    gone = stored.join(every, on=PAIR, how="anti").filter(~_family().is_in(unlisted))
    for (template,), part in gone.group_by("template"):
        results.drop_indicators(connection, template, part["item"])
        tasks.cancel(connection, template, part["item"])
    if len(gone):
        control_items.drop_items(connection, gone.join(every, on="item", how="anti")["item"])


def _family() -> pl.Expr:
    """The name in the definitions that an item comes from."""
    return pl.col("item").str.split("/").list.first()


class _Taken(Exception):
    pass


class Schedule:
    """The schedule counts from when it is first asked, and times missed while no worker ran make one run.

    A run commits together with its claim, so it begins exactly once, however many workers there are or get killed.
    """

    def __init__(self, reader: Reader, started: int | None = None) -> None:
        self._reader, self._started = reader, started or reader.clock()

    def begin_if_due(self) -> Context | None:
        with self._reader.snapshot() as snapshot:
            d, now = snapshot.definitions, snapshot.now
            if not (d.controls.items and d.controls.schedule):
                return None
            if (seen := claims.claimed_until(snapshot.connection, _CLAIM)) is not None:
                due = next_time(d.controls.schedule, seen, d.timezone)
                if due is None or due > now:
                    return None
                # After an outage, a run at once would judge stale records.
                due = max(due, self._started)
                read = ((one, d.tables[table]) for table, one in snapshot.streams.items() if not one.stopped)
                reached = (one.read_until(table) for one, table in read if table.topics or table.pull)
                if now < due + LONGEST_WAIT and any(until < due for until in reached):
                    return None
        if seen is None:
            with self._reader.store.write() as connection:
                claims.claim(connection, _CLAIM, None, now)
            return None

        def claim(connection: sa.Connection) -> None:
            if not claims.claim(connection, _CLAIM, seen, now):
                raise _Taken

        try:
            return begin_run(self._reader, "schedule", claim=claim)
        except (_Taken, UsageError):  # another worker was first, or the controls have just been taken out
            return None
