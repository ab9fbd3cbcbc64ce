"""The job behind `scorestream pull`."""

from collections.abc import Callable, Sequence
from contextlib import closing

from scorestream.clock import SECOND, Clock, utc
from scorestream.connectors.kafka.config import user_properties
from scorestream.connectors.servicenow.access import access_to
from scorestream.connectors.servicenow.client import Wait
from scorestream.errors import ScorestreamError, UsageError
from scorestream.features.pull.polling import Polled, Wishes
from scorestream.features.pull.puller import Puller
from scorestream.features.pull.schedule import Schedule
from scorestream.model.definitions.model import Definitions
from scorestream.pipeline.rebuild.adoption import adopt, follow_loads
from scorestream.pipeline.rebuild.reverting import unless_replaced
from scorestream.pipeline.score import Scorer
from scorestream.pipeline.steps import catch_up
from scorestream.query.snapshot import Reader
from scorestream.runtime.jobs.running import log_closed_periods
from scorestream.settings import Settings
from scorestream.storage.database import Store, StoreError
from scorestream.suggest import known

_SAY_EVERY = 15 * SECOND


def pull_tables(
    settings: Settings,
    d: Definitions,
    tables: Sequence[str],
    wishes: Wishes,
    clock: Clock,
    wait: Wait,
    say: Callable[[str], object],
    follow: bool = False,
    revert: bool = False,
) -> None:
    """Polls each table once, and scores those that go to no topic. If some fail, the others are finished first."""
    _chosen(d, tables)  # before a store is made
    with Store(settings.store_url) as store:
        d = d if revert else unless_replaced(store, d)
        chosen, scorer, failures = _chosen(d, tables), Scorer(store, clock), []
        with closing(Puller(settings, store, clock, wait, _names_brokers(settings))) as puller:
            collects = not all(puller.produces(d, name) for name, table in d.tables.items() if table.pull)

            def score() -> None:
                if collects:
                    follow_loads(store, clock)
                    catch_up(store, clock, scorer=scorer)
                    log_closed_periods(Reader(store, clock))

            if adopt(store, d, clock, replay=None, revert=revert).state != "served":
                score()
            for table in chosen:
                try:
                    polled = puller.poll(d, table, wishes, _now_and_then(say, clock))
                except StoreError:
                    raise
                except ScorestreamError as error:
                    failures.append(str(error))
                else:
                    say(_summary(polled, d.tables[table].topics[0] if puller.produces(d, table) else None))
                    for warning in polled.warnings:
                        say(f"  warning: {warning}")
            score()
            if failures:
                raise ScorestreamError("; ".join(failures))
            schedule = Schedule(puller, store, clock)
            while follow:
                wait(1)
                if schedule.step():
                    score()


def _names_brokers(settings: Settings) -> bool:
    return "brokers" in settings.model_fields_set or "bootstrap.servers" in user_properties(settings)


def _chosen(d: Definitions, tables: Sequence[str]) -> list[str]:
    """It also checks that each has an address and credentials."""
    chosen = list(dict.fromkeys(tables)) or [name for name, table in d.tables.items() if table.pull]
    for name in chosen or d.tables:
        if not (pull := d.tables[known("table", name, d.tables)].pull):
            raise UsageError(f"table '{name}' is not pulled; give it 'pull: {{table: NAME}}', with ServiceNow's name")
        access_to(pull.instance)
    return chosen


def _now_and_then(say: Callable[[str], object], clock: Clock) -> Callable[[Polled], None]:
    said_at = clock()

    def on_page(polled: Polled) -> None:
        nonlocal said_at
        if clock() >= said_at + _SAY_EVERY:
            said_at = clock()
            say(f"{polled.table}: {polled.read:,} rows read so far")

    return on_page


def _summary(polled: Polled, topic: str | None) -> str:
    counts = f"{polled.changed:,} new or changed, {polled.earlier:,} earlier versions, {polled.deleted:,} deleted"
    return f"{polled.table}: {counts}{f', sent to {topic}' if topic else ''}; read through {utc(polled.until)}"
