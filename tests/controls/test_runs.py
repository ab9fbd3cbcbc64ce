import polars as pl
import psutil
import pytest

from scorestream.clock import DAY, HOUR
from scorestream.errors import UsageError
from scorestream.features.controls.evidence import evidence_of
from scorestream.features.controls.planning import Schedule, batch_size, begin_run
from scorestream.features.controls.queues import SEND_AGAIN_AFTER, routes, work_through
from scorestream.features.controls.stages import Stages
from scorestream.features.controls.statuses import close_issue
from scorestream.features.controls.tables import results, runs
from scorestream.features.controls.tables.runs import STAGES, Pending
from scorestream.model.definitions.controls import Controls
from scorestream.model.definitions.load import DefinitionsError, loads
from scorestream.storage import generations, streams
from tests.controls.office import CRITICAL, IN_SLA, PER_TEAM, definitions, on_both

MENDED = "id,at,team_id,priority,in_sla\n1,2024-05-20,a,2,true\n"


def pending(desk):
    with desk.store.read() as connection:
        return runs.pending(connection)


@on_both
def test_counts_and_percentages_set_results_statuses_and_issues(office):
    desk = office({"critical": CRITICAL, "sla": IN_SLA})
    desk.run()
    assert desk.list("results", "item", "template", "outcome", "value") == [
        ("teams/a", "critical", "fail", 1),
        ("teams/a", "sla", "pass", 80),
        ("teams/b", "critical", "pass", 0),
        ("teams/b", "sla", "fail", 50),
        ("teams/c", "critical", "pass", 0),
        ("teams/c", "sla", "empty", None),
    ]
    assert desk.list("items", "title", "owner", "status", "issue") == [
        ("Apps", "ann@example.com", "non-compliant", 1),
        ("Billing", None, "non-compliant", 2),
        ("Cloud", "cy@example.com", "compliant", None),
    ]
    assert desk.list("runs", "indicators", "pass", "fail", "empty", "batches_left") == [(6, 3, 2, 1, 0)]


def test_a_verdict_on_an_unknown_value_says_so(office):
    cost = {"type": "score", "indicator": "cost", "breakdown": "team", "target": 10, "at_target": "fail"}
    desk = office({"cost": cost, "critical": CRITICAL, "sla": IN_SLA})
    desk.collect("id,at,team_id,priority,in_sla,cost\n6,2024-05-20,b,2,perhaps,n/a\n", "incident")
    desk.run()
    found = desk.list("results", "item", "template", "outcome", "detail")
    assert [row for row in found if "unknown" in (row[-1] or "") and row[1] != "cost"] == [
        ("teams/b", "sla", "fail", "1 of 2; 'in_sla' is unknown for 1 record")
    ]
    assert ("teams/b", "cost", "pass", "cost for 2024-05-31, estimated: 'cost' is unknown for 1 record") in found


@on_both
def test_a_pass_restores_compliance_only_once_the_issue_is_closed(office):
    desk = office({"critical": CRITICAL})
    desk.run(), desk.run()
    assert desk.list("issues", "id", "failures") == [(1, 2)]
    desk.collect(MENDED)
    desk.run()
    assert desk.list("indicators", "status", "previous_status", item="teams/a") == [("pass", "fail")]
    assert desk.list("items", "status", item="teams/a") == ["non-compliant"]
    close_issue(desk.store, 1, "ann", desk.now)
    assert desk.list("items", "status", item="teams/a") == ["compliant"]
    with pytest.raises(UsageError, match="closed already"):
        close_issue(desk.store, 1, "ann", desk.now)


def test_closing_on_a_pass_waits_for_all_the_indicators_of_a_risk(office):
    risk = {"outage": {"kind": "risk", "entity": "a", "templates": ["critical", "sla"]}}
    desk = office({"critical": CRITICAL, "sla": IN_SLA}, risk, close_issues_on_pass=True)
    desk.run()
    assert desk.list("items", "status", "failure_factor", "issue") == [("elevated", 50, 1)]
    desk.collect(MENDED)
    desk.run()
    assert desk.list("items", "status", "failure_factor", "issue") == [("normal", 0, None)]
    assert desk.list("issues", "state", "closed_by") == [("closed", "a pass")]


def test_a_run_sees_its_own_moment_and_an_older_run_never_overrules_a_newer(office):
    desk = office({"critical": CRITICAL}, close_issues_on_pass=True)
    desk.collect("id,at,team_id,priority\n8,2024-06-02,c,1\n")  # not yet in force
    older = begin_run(desk.reader).run.id
    desk.collect(MENDED)  # in force before the run, but it arrived after
    work_through(desk.reader, begin_run(desk.reader).run.id, earlier=False)
    work_through(desk.reader, older)
    assert desk.list("results", "outcome", run=older) == ["fail", "pass", "pass"]
    assert desk.list("items", "status") == ["compliant"] * 3


def test_criteria_read_references_the_time_and_encoded_queries(office):
    whole = {"table": "incident", "at_target": "fail"}
    templates = {
        "apps": {**whole, "where": "team.name = 'Apps'"},
        "late": {**whole, "where": "due < as_of"},
        "queried": {**whole, "query": "priority=2^in_sla=true"},
        "today": {**whole, "where": "due >= period_start AND due < period_end"},
        "unconditional": whole,
    }
    desk = office(templates, {"desk": {"templates": list(templates)}})
    desk.run()
    assert desk.list("results", "value") == [5, 1, 4, 1, 7]


def test_a_score_is_held_against_its_threshold(office):
    score = {"type": "score", "target": 5, "at_target": "fail"}
    desk = office(
        {
            "cost": {**score, "indicator": "cost", "breakdown": "team", "target": 6},
            "load": {**score, "indicator": "incidents", "breakdown": "team"},
            "total": {**score, "indicator": "incidents", "period": "current"},
        }
    )
    desk.run()
    assert desk.list("results", "outcome", "value", template="load") == [("fail", 5), ("pass", 2), ("pass", 0)]
    assert desk.list("results", "outcome", template="cost") == ["fail", "pass", "empty"]
    assert desk.list("results", "value", "detail", template="total")[0] == (7, "incidents for 2024-06-01, live")


def test_an_entity_that_is_no_element_is_an_error_and_not_a_pass(office):
    template = {"type": "score", "indicator": "incidents", "breakdown": "team", "target": 5, "at_target": "fail"}
    items = {entity: {"entity": entity, "templates": ["load"]} for entity in ("a", "c", "Apps", "typo")}
    desk = office({"load": template}, items)
    labelled = "{value: team_id, elements_from: {table: team, label: name}}"
    desk.define(desk.config.read_text().replace("{value: team_id}", labelled))
    desk.collect()
    desk.run()
    assert dict(desk.list("results", "item", "outcome")) == {"a": "fail", "c": "pass", "Apps": "error", "typo": "error"}


def test_a_withheld_score_is_an_error(office):
    template = {"type": "score", "indicator": "incidents", "breakdown": "team", "target": 5, "at_target": "fail"}
    desk = office({"load": template}, more={"limits": {"max_rows_per_source": 2}})
    desk.run()
    assert desk.list("results", "outcome") == ["error"] * 3
    assert desk.list("items", "status", "errors") == [("not assessed", 1)] * 3


def test_scripts_and_hooks_fail_alone(office, tmp_path):
    (tmp_path / "checks.py").write_text(
        "def check(item, records):\n"
        "    if item['entity'] == 'b':\n"
        "        return 'yes'\n"
        "    return {'passed': False, 'value': float(sum(r['cost'] for r in records)) / len(records)}\n"
        "def hook(batch, results):\n"
        f"    print(batch['cause'], len(results), file=open({str(tmp_path / 'calls')!r}, 'a'), flush=True)\n"
        "    raise ValueError('no ticket system')\n"
    )
    scripts = {"scripts": {name: {"function": f"checks.py:{name}"} for name in ("check", "hook")}}
    template = {"type": "script", "script": "check", "table": "incident", "entity": "team_id"}
    desk = office({"cost": {**template, "sample": {"fields": ["cost"]}}}, more=scripts, hooks=["hook"])
    desk.run("schedule")
    assert desk.list("results", "outcome", "value") == [("fail", 32.1), ("error", None), ("error", None)]
    assert "ZeroDivisionError" in desk.list("results", "detail")[2]
    assert desk.list("items", "status") == ["non-compliant", "not assessed", "not assessed"]
    assert (tmp_path / "calls").read_text() == "schedule 3\n"
    assert "no ticket system" in desk.list("runs", "problem")[0]
    assert begin_run(desk.reader, "schedule").run.indicators == 2  # errors stay due


def test_a_script_is_loaded_once_for_a_run_and_ends_with_it(office, tmp_path):
    (tmp_path / "checks.py").write_text(
        "import os\ndef check(item):\n    return {'passed': True, 'value': os.getpid()}\n"
    )
    template = {"type": "script", "script": "check"}
    desk = office({"one": template, "two": template}, more={"scripts": {"check": {"function": "checks.py:check"}}})
    desk.run()
    [process] = set(desk.list("results", "value"))
    assert not psutil.pid_exists(int(process))


def test_a_field_that_was_not_kept_is_an_error_and_keeps_the_status(office):
    desk = office({"critical": CRITICAL})
    desk.run()
    desk.define(definitions({"critical": {**CRITICAL, "where": "severity = '1'"}, "sla": IN_SLA}))
    desk.collect()
    run = desk.run()
    assert desk.list("results", "outcome", run=run, item="teams/a") == ["error", "pass"]
    assert "'severity' was not kept" in desk.list("results", "detail", run=run)[0]
    assert desk.list("indicators", "outcome", "status", item="teams/a", template="critical") == [("error", "fail")]


@pytest.mark.parametrize(("table", "failed"), [("incident", ["teams/a", "teams/b", "teams/c"]), ("team", ["teams"])])
def test_a_stopped_table_gives_errors_and_retires_nothing(office, table, failed):
    desk = office({"critical": CRITICAL})
    desk.run()
    with desk.store.write() as connection:
        streams.update(connection, generations.served(connection).streams[table], stopped="too many errors")
    reason = f"table '{table}' is stopped: too many errors"
    assert desk.list("results", "item", "detail", run=desk.run()) == [(item, reason) for item in failed]
    assert desk.list("items", "status", item="teams/a") == ["non-compliant"]
    assert evidence_of(desk.reader, "teams/a", "critical", verify=True)["population"] == 1


def test_only_scheduled_runs_use_up_a_period_even_if_they_overlap(office):
    desk = office({"daily": CRITICAL, "monthly": {**CRITICAL, "frequency": "monthly"}})
    desk.run()
    first, second = (begin_run(desk.reader, "schedule").run.id for _ in range(2))
    work_through(desk.reader, second)
    assert [len(desk.list("results", "item", run=run)) for run in (first, second)] == [6, 0]
    desk.now += DAY
    assert desk.list("results", "template", run=desk.run("schedule")) == ["daily"] * 3


def test_the_schedule_fires_once_among_workers(office):
    desk = office({"critical": CRITICAL})
    workers = [Schedule(desk.reader), Schedule(desk.reader)]
    begun = []
    for hours in (0, 1, 1, 1, 72):
        desk.now += hours * HOUR
        begun.append(sum(worker.begin_if_due() is not None for worker in workers))
    assert begun == [0, 0, 1, 0, 1]


@on_both
def test_a_repeated_or_racing_stage_doubles_nothing(office, monkeypatch):
    desk = office({"critical": CRITICAL, "review": {"type": "manual"}})
    begin_run(desk.reader)
    stages = Stages(desk.reader, queued=True)
    for stage in STAGES:
        for batch in pending(desk):
            with desk.store.read() as connection:
                stale = runs.work_of(connection, batch.id, stage)
            stages.work(batch.id, stage)
            stages.work(batch.id, stage)
            with monkeypatch.context() as patched:  # a worker that had read the batch before the other committed
                patched.setattr(runs, "work_of", lambda *_, stale=stale: stale)
                stages.work(batch.id, stage)
    assert desk.list("runs", "pass", "fail", "tasks", "batches_left") == [(2, 1, 3, 0)]
    assert desk.list("issues", "failures") == [1]
    assert len(desk.list("tasks", "id")) == 3


@on_both
def test_items_follow_their_records_whatever_their_keys(office):
    teams = {"teams": {"records": {**PER_TEAM["records"], "where": "name <> 'Gone'"}, "templates": ["critical", "ask"]}}
    desk = office({"critical": CRITICAL, "ask": {"type": "manual"}}, teams)
    desk.run()
    odd = ['x/"y",\n\\.', "x%2F", "n\0ul", "".join(map(chr, range(0x4E00, 0x5E00)))]
    rows = [{"id": key, "at": "2024-02-01", "name": "\0"} for key in odd]
    desk.collect([*rows, {"id": "a", "at": "2024-02-01", "name": "Gone"}], "team")
    desk.run(), desk.run()
    assert len(set(desk.list("items", "item"))) == 6
    assert desk.list("indicators", "template", item="teams/a") == []
    assert desk.list("tasks", "state", item="teams/a") == ["cancelled"]
    assert len(desk.list("tasks", "id", state="open")) == 6
    assert desk.list("issues", "item") == ["teams/a"]


def test_batches_grow_once_there_would_be_too_many():
    assert [batch_size(Controls(), count) for count in (3, 10_000, 100_001, 10**7)] == [500, 500, 5001, 10_000]


def test_evidence_goes_to_its_own_queue_first_and_then_to_those_that_are_idle():
    def queues(*others, now=0):
        waiting = [Pending(number, 1, "evidence", None, None) for number in range(4)]
        return [queue for _, queue in routes([*waiting, *others], now)]

    assert queues() == ["evidence", "indicators", "supporting-data", "evidence"]
    at_work = Pending(9, 2, "indicators", "indicators", 0)
    assert queues(at_work) == ["evidence", "supporting-data"] * 2
    assert queues(at_work, Pending(8, 1, "evidence", "supporting-data", 0)) == ["evidence"] * 4
    assert queues(at_work, now=SEND_AGAIN_AFTER)[0] == "indicators"


@pytest.mark.parametrize(
    ("template", "settings", "complaint"),
    [
        ({"table": "incident"}, {}, "at_target: is needed"),
        ({**CRITICAL, "table": "incidents"}, {}, "did you mean 'incident'"),
        ({**IN_SLA, "target": 101}, {}, "from 0 to 100"),
        ({**CRITICAL, "due_days": 3}, {}, "does not apply to a basic"),
        ({**CRITICAL, "entity": "cost"}, {}, "text or an integer"),
        ({**CRITICAL, "sample": {"count": 1, "percentage": 1}}, {}, "not both"),
        (CRITICAL, {"items": {"one": {"templates": ["t"]}}}, "looks at one entity"),
        (CRITICAL, {"items": {"one": {"templates": ["u"]}}}, "unknown template"),
        (CRITICAL, {"schedule": "nightly"}, "cron"),
        (CRITICAL, {"reminders": {"channel": "mailto://u:hunter2@mail"}}, "SCORESTREAM_NOTICE_"),
    ],
)
def test_wrong_definitions_are_explained(template, settings, complaint):
    with pytest.raises(DefinitionsError, match=complaint) as failure:
        loads(definitions({"t": template}, **settings))
    assert "hunter2" not in str(failure.value)


@on_both
def test_an_items_counts_follow_its_indicators_through_runs_and_edits(office):
    def counts():
        with desk.store.read() as connection:
            return results.counts(connection, pl.Series(["teams/a", "teams/b", "teams/c"])).sort("item").rows()

    desk = office({"critical": CRITICAL, "sla": IN_SLA})
    desk.run(), desk.run()
    assert counts() == [("teams/a", 1, 1, 0), ("teams/b", 1, 1, 0), ("teams/c", 0, 1, 0)]
    desk.collect(MENDED)
    desk.run(items=["teams/a"])
    assert counts() == [("teams/a", 0, 2, 0), ("teams/b", 1, 1, 0), ("teams/c", 0, 1, 0)]
    but_b = {"teams": {"records": {"table": "team", "where": "name <> 'Billing'"}, "templates": ["sla"]}}
    desk.define(definitions({"sla": IN_SLA}, but_b))
    desk.collect()
    desk.run()
    assert counts() == [("teams/a", 0, 1, 0), ("teams/c", 0, 0, 0)]
