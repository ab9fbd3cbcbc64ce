from scorestream.features.cleaner import foreground
from scorestream.runtime.operations import recollect
from scorestream.storage import jobs
from tests.support.cli import run_cli
from tests.support.desk import Desk

DEFINITIONS = """
tables: {ticket: {key: id, updated_at: at}}
sources: {all: {table: ticket}}
indicators:
  count: {source: all}
  twice: {formula: "[[count]] * 2"}
  staff: {manual: true}
cleaner: {rules: {old: {table: scores, age: 3 days}}}
"""


def test_a_cleaned_period_takes_no_score_and_is_absent_as_reported(tmp_path):
    with Desk(tmp_path, DEFINITIONS) as desk:
        desk.collect([{"id": 1, "at": "2024-05-20"}])
        foreground.clean(desk.store, desk.definitions, desk.clock, [])
        old, kept = (
            run_cli("enter", "staff", "--period", day, "--value", 1, env=desk.env)
            for day in ("2024-05-21", "2024-05-31")
        )
        assert (old.code, kept.code) == (2, 0) and "the table cleaner has removed 2024-05-21" in old.stderr
        for indicator in ("count", "twice"):
            asked = ("scores", indicator, "--from", "2024-05-21", "--to", "2024-05-31", "--format", "csv")
            now, then = (run_cli(*asked, *more, env=desk.env).stdout for more in ((), ("--as-reported", "2024-06-02")))
            assert then == now and "2024-05-31" in then and "2024-05-21" not in then


def test_a_domain_of_cleaned_periods_only_gets_no_zeros_from_a_recollection(tmp_path):
    by_domain = DEFINITIONS.replace("key: id", "key: id, domain: team")
    with Desk(tmp_path, by_domain.replace("{table: ticket}", "{table: ticket, where: state = 'open'}")) as desk:
        versions = (("2024-05-02", "open"), ("2024-05-04", "closed"))
        desk.collect([{"id": 1, "at": at, "state": state, "team": "gone"} for at, state in versions])
        foreground.clean(desk.store, desk.definitions, desk.clock, [])
        job = recollect.begin(desk.store, desk.definitions, desk.clock)
        recollect.finish(desk.store, None, desk.clock, job)
        with desk.store.read() as connection:
            assert "No score changed" in [line.text for line in jobs.log_of(connection, job)]
