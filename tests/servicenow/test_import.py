from collections import Counter
from datetime import date, datetime, timedelta
from pathlib import Path
from random import Random

import pytest

from scorestream.features.servicenow_import.importing import import_definitions
from scorestream.model.definitions.load import load, loads
from tests.servicenow.exports import breakdown, formula, indicator, record, ref, source, sys_id, ticket, unload, update
from tests.support.desk import Desk

SETS = Path(__file__).parents[3] / "shared/data/servicenow-definitions"
DAY = "2024-03-01"
ALL, COST = f"[[{sys_id('All')}]]", f"[[{sys_id('Cost')}]]"


@pytest.fixture
def imported(tmp_path):
    """The definitions and the account for these records."""

    def run(*records):
        (tmp_path / "export.xml").write_text(unload(*records), encoding="utf-8")
        result = import_definitions(tmp_path / "export.xml")
        return loads(result.text), "\n".join(result.account)

    return run


@pytest.fixture
def scored(tmp_path):
    def run(records, *definitions):
        (tmp_path / "export.xml").write_text(unload(*definitions))
        desk = Desk(tmp_path, import_definitions(tmp_path / "export.xml").text)
        desk.collect(records, "ticket" if "ticket" in desk.definitions.tables else None)
        return desk

    return run


@pytest.mark.parametrize("form", ["folder", "list", "cdata", "escaped"])
def test_every_form_of_export_gives_the_same_definitions(form, cli, tmp_path):
    records = [source(conditions="u_size<5^EQ"), indicator("Small & <new>")]
    path = tmp_path / "export"
    if form == "folder":
        (path / "update").mkdir(parents=True)
        for number, text in enumerate(records):
            text = text.replace("^EQ", '^EQ<item field="u_size" operator="&lt;" value="5"/>\n  ')
            sibling = '<sys_translated_text action="delete_multiple" query="x"/>'
            (path / f"update/{number}.xml").write_text(f"<record_update>{text}{sibling}</record_update>")
    else:
        path.write_text(unload(*(text if form == "list" else update(text, cdata=form == "cdata") for text in records)))
    config = tmp_path / "out.yaml"
    code, out, err = cli("import", str(path), "--config", str(config))
    assert code == 0 and "1 table, 1 source, 1 indicator" in err and "u_size as decimal" in out
    d = load(config)
    assert d.sources["tickets"].query == "u_size<5" and d.indicators["small_new"].title == "Small & <new>"

    before = config.read_text()
    code, _, err = cli("import", str(path), "--config", str(config))
    assert code == 1 and "exists" in err and config.read_text() == before


def test_the_latest_version_holds_and_deleted_records_stay_out(imported):
    d, account = imported(
        update(source(conditions="state=2"), at="2024-02-01 00:00:00"),
        update(source(conditions="state=1")),
        update(indicator("Gone")),
        update(indicator("Gone", action="DELETE"), at="2024-02-01 00:00:00"),
        update(record("sys_script", "A rule")),
        update(record("pa_widgets", "A chart")),
    )
    assert d.sources["tickets"].query == "state=2" and not d.indicators
    assert "'Gone': the export deletes it" in account and "1 sys_script" in account and "'A chart'" in account


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read"),
        ("", "not well-formed"),
        ("<unload><pa_cubes>", "not well-formed"),
        ('<?xml version="1.0" encoding="nothing"?><a/>', "not well-formed"),
        ('<!DOCTYPE a [<!ENTITY e "x">]><unload>&e;</unload>', "never expanded"),
        (unload("<sys_update_xml><payload>&lt;a</payload></sys_update_xml>"), "the payload of"),
        (unload(record("incident", "INC1")), "no Performance Analytics definitions"),
        (unload(indicator("Orphan")), "could be carried over"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(content, message, cli, tmp_path):
    if content is not None:
        (tmp_path / "in.xml").write_text(content)
    code, _, err = cli("import", str(tmp_path / "in.xml"), "--config", str(tmp_path / "out.yaml"))
    assert code == 1 and message in err and not (tmp_path / "out.yaml").exists()


@pytest.mark.parametrize(
    "text",
    [
        "null",
        "~",
        "<<",
        "*a",
        "!!python/x",
        "a: [b # c",
        "x\ninclude: [y]",
        "a\x85b\u2028c \U0001f600\n\x9b",
        "07",
        "日本",
    ],
)
def test_text_stays_text(text, imported):
    d, account = imported(
        source(),
        indicator(text, description=text),
        indicator(f"{text} 2", conditions=f"aDYNAMIC{text}"),
        breakdown(f"b{text}", "", [text], scripted="true", script=ref(f"s{text}")),
    )
    assert [(found.title, found.description) for found in d.indicators.values()] == [(text, text)]
    assert all(line.isprintable() for line in account.split("\n"))


def test_names_that_collide_are_numbered(imported):
    d, _ = imported(source(), indicator("A b"), indicator("A-b"), breakdown("Status", "u_status", ["A b"]))
    assert list(d.indicators) == ["a_b", "a_b_2"] and list(d.breakdowns) == ["status_2"]


@pytest.mark.parametrize(
    ("records", "reason"),
    [
        (indicator("X", conditions="assigned_toDYNAMIC90d1"), "dynamic filter"),
        (indicator("X", conditions="u_by=javascript:gs.getUserID()"), "depends on the instance"),
        (indicator("X", conditions="nonsense"), "a term is a field"),
        (indicator("X", aggregate=2, scripted="true", script=ref("Weigh")), "script 'Weigh', which is JavaScript"),
        (indicator("X", aggregate=2, field="a) + (b"), "not the name of a field"),
        (indicator("X", aggregate=9), "not a known code"),
        (indicator("X", type=4), "external"),
        (indicator("X", cube=ref("Elsewhere")), "source 'Elsewhere', which is not in the export"),
        (source("S", frequency=30) + indicator("X", cube=ref("S")), "source 'S', which is left out"),
        (source("S", calendar=ref("Retail")) + indicator("X", cube=ref("S")), "business calendar 'Retail'"),
        (source("S", "RLQUERYtask_sla.task,>=1^ENDRLQUERY") + indicator("X", cube=ref("S")), "related-list"),
        (source("S", "aINSTANCEOFb") + indicator("X", cube=ref("S")), "source 'S', which is left out"),
        (formula("X", f"var a = {ALL}; a"), "JavaScript beyond arithmetic"),
        (formula("X", f"pa.getChange(${ALL}, score_start, score_end)"), "'pa.getChange'"),
        (formula("X", f"{ALL} || 5"), "cannot be read"),
        (formula("X", f"{ALL} == null ? 1 : 2", formula_allow_null="true"), "may be null"),
        (formula("X", f"[[{sys_id('X')}]] + 1"), "leads back to itself"),
        (formula("X", f"[[{sys_id('All')} / {sys_id('Odd')}]]"), "time series"),
    ],
)
def test_what_would_change_its_meaning_is_left_out_with_all_that_needs_it(records, reason, imported):
    above = formula("Above", f"[[{sys_id('X')}]] * 2")
    threshold = record("pa_thresholds", "T", indicator=ref("X"), condition="all_time_low")
    d, account = imported(source(), indicator("All"), records, above, threshold)
    assert list(d.indicators) == ["all"] and not d.alerts.thresholds
    assert reason in account
    assert all(f"- {subject}: " in account for subject in ("indicator 'X'", "indicator 'Above'", "threshold 'T'"))


def test_field_types_come_from_the_dictionary_standard_fields_and_use(imported):
    conditions = (
        "u_dayONToday@javascript:gs.beginningOfToday()@javascript:gs.endOfToday()^u_at>2024-01-01 00:00:00"
        "^u_vip=true^priority<=2^u_code=7^u_endGT_FIELDresolved_at^u_size>1.5"
    )
    dictionary = record("sys_dictionary", "ticket", element="u_day", internal_type="glide_date")
    d, account = imported(source(conditions=conditions), dictionary)
    assert d.tables["ticket"].fields == {
        **{"u_day": "date", "u_at": "datetime", "u_end": "datetime", "resolved_at": "datetime"},
        **{"u_vip": "boolean", "priority": "integer", "u_size": "decimal"},
    }
    assert "guessed from their use: u_at as datetime, u_end as datetime, u_size as decimal, u_vip as boolean" in account


def test_conditions_on_references_read_what_servicenow_reads(scored):
    desk = scored(
        [
            ticket("a", assignment_group={"value": "g1", "display_value": "Service Desk"}, **{"caller_id.vip": "true"}),
            ticket("b", assignment_group={"value": "desk", "display_value": "Network"}),
            ticket("c", assignment_group={"value": "g1", "display_value": "Service Desk"}),
        ],
        source(),
        indicator("Named", conditions="assignment_groupLIKEdesk"),
        indicator("By id", conditions="assignment_group.sys_id=g1"),
        indicator("Walked", conditions="caller_id.vip=true"),
    )
    with desk:
        assert [desk.values(name, DAY) for name in ("named", "by_id", "walked")] == [[2], [2], [1]]


def test_buckets_formulas_and_their_nulls_score_as_in_servicenow(scored):
    buckets = [
        record("pa_buckets", name, bucket_group=ref("Sizes"), start=start, end=end)
        for name, start, end in (("Large", 10, ""), ("Small", 0, 10))
    ]
    nothing = f"[[{sys_id('Nothing')}]]"
    desk = scored(
        [ticket("a", u_cost="1.5"), ticket("b", u_cost="10"), ticket("c", u_cost="-19")],
        source(),
        indicator("All", field="ignored"),
        indicator("Cost", aggregate=2, field="u_cost"),
        indicator("Nothing", aggregate=3, field="u_cost", conditions="u_cost>100"),
        *buckets,
        breakdown("Size", "u_cost", ["All"], "pa_buckets", f"bucket_group={sys_id('Sizes')}^EQ"),
        formula("A rounded", f"Math.round([[{sys_id('Mean')}]]);"),
        formula("Mean", f"{ALL} == 0 ? 0 :\n({COST} / {ALL})"),
        formula("Pinned", f"[[{sys_id('All')} > {sys_id('Size')} = {sys_id('Large')}]] / {{{{{sys_id('All')}}}}}"),
        formula("Week", f"[[{sys_id('All')} / 89ea4c11d7001100ba986f14ce6103dc]]"),
        formula("Strict", f"{ALL} > 0 ? 1 : {nothing}"),
        formula("Lenient", f"{nothing} + 23", formula_allow_null="true"),
    )
    with desk:
        by_size = {size: value for _, size, value, _ in desk.rows("all", DAY, by=["size"])}
        assert by_size == {"Small": 1, "Large": 1, None: 1}
        expected = {"mean": -2.5, "a_rounded": -2, "pinned": 1 / 3, "week": 6, "strict": None, "lenient": 23}
        assert {name: desk.values(name, "2024-03-02")[0] for name in expected} == pytest.approx(expected)


def test_a_breakdown_that_cannot_be_honoured_leaves_its_indicator_in(imported):
    d, account = imported(
        source(),
        indicator("All", collect_breakdown_matrix="true"),
        breakdown("Group", "assignment_group.sys_id", ["All"], "sys_user_group", "active=true"),
        breakdown("Owner", "assigned_to", ["All"]),
        breakdown("Mine", "opened_by", ["All"], "sys_user", "sys_idDYNAMIC90d1"),
        breakdown("Some", "state", ["All"], "sys_choice", "element=state^valueIN1,2"),
        record(
            "pa_indicator_breakdown_excl",
            "E",
            indicator=ref("All"),
            breakdown=ref("Group"),
            breakdown_level2=ref("Owner"),
        ),
    )
    found = d.indicators["all"]
    assert (found.breakdowns, found.matrix, found.exclude_pairs) == (("group", "owner"), True, (("group", "owner"),))
    assert d.breakdowns["group"].value == "assignment_group"
    assert d.breakdowns["group"].elements_from.query == "active=true"
    assert list(d.tables) == ["sys_user_group", "ticket"]
    assert "dynamic filter" in account and "only some choices" in account


def test_a_backlog_loses_a_resolution_on_its_day_and_other_milestones_stay(scored):
    today = "ONToday@javascript:gs.beginningOfToday()@javascript:gs.endOfToday()"
    backlog = source(conditions="resolved_atISEMPTY^ORresolved_at>javascript:gs.endOfToday()")
    done = source("Done", f"u_done{today}"), indicator("Done", cube=ref("Done"))
    with scored([ticket("a", resolved_at="", u_done="")], backlog, indicator("Open"), *done) as desk:
        later = {"sys_updated_on": "2024-03-09 08:00:00", "resolved_at": "2024-03-03 08:00:00", "u_done": ""}
        desk.collect([ticket("a") | later])
        assert desk.values("open", DAY, "2024-03-04") == [1, 1, 0, 0]
        assert desk.definitions.tables["ticket"].milestones == ("resolved_at", "u_done")


def test_shipped_records_are_filled_in(scored):
    opened, priority = "fb007202d7130100b96d45a3ce6103b4", "0df47e02d7130100b96d45a3ce610399"
    desk = scored(
        [ticket(id, opened_at="2024-03-01 11:59:59", state=state, priority="1") for id, state in ("a1", "b2", "c8")],
        formula("Twice", f"[[{opened} > {priority} = 1 - Critical]] * 2", unit="f9c365e2d7320100ba986f14ce6103b8"),
        indicator(
            "Age",
            cube="b5cf2c23d7030100b96d45a3ce6103cc",
            aggregate=2,
            scripted="true",
            script=ref("Incident.Age.Hours"),
            conditions="priority<3",
        ),
    )
    with desk:
        assert (desk.values("twice", DAY), desk.values("age", DAY)) == ([4], [24])
        assert desk.definitions.indicators["twice"].unit == "%"
        assert list(desk.definitions.sources) == ["incidents_open"]


def test_targets_and_thresholds_keep_their_scope(imported):
    scope = {"indicator": ref("All"), "breakdown": ref("Owner"), "element": ref("Ann")}
    d, account = imported(
        source(),
        indicator("All", direction=2),
        breakdown("Owner", "assigned_to", ["All"]),
        breakdown("Kind", "u_kind", ["All"], "sys_choice"),
        record("pa_targets", "T", **scope, aggregate="1d7a2073eb21020065deac6aa206fe5c"),
        record("pa_target_values", "Good", target=ref("T"), target_at="20240301", value=5),
        record("pa_target_values", "Bad", target=ref("T"), target_at="20241301", value=6),
        record("pa_thresholds", "Low", **scope | {"element": "unmatched"}, condition="less_than", value=0),
        record("pa_thresholds", "Own", **scope, condition="all_time_high", owner=ref("Bo")),
        record("pa_thresholds", "Choice", **scope | {"breakdown": ref("Kind")}, condition="all_time_high"),
    )
    (target,), (threshold,) = d.targets.values(), d.alerts.thresholds.values()
    assert (target.elements, target.series) == ({"owner": sys_id("Ann")}, "By month SUM +")
    assert (target.start, target.value) == (date(2024, 3, 1), 5)
    assert (threshold.elements, threshold.below) == ({"owner": None}, 0)
    assert "target value 'Bad'" in account and "personal, for 'Bo'" in account and "which stored value" in account


def test_jobs_give_their_zone_schedule_range_and_exclusions(imported):
    relative = {"score_operator": "relative", "score_relative_start": 7, "score_relative_end": 1}
    relative |= {"score_relative_start_interval": "days", "score_relative_end_interval": "days"}
    weekly = {"run_type": "weekly", "run_dayofweek": 7, "run_time": "1970-01-01 05:30:00"}
    fixed = {"score_operator": "fixed", "score_fixed_start": "20240101", "score_fixed_end": "20240131"}
    d, account = imported(
        source(),
        indicator("All"),
        breakdown("Owner", "assigned_to", ["All"]),
        record("sysauto_pa", "Sunday", run_as_tz="Europe/Berlin", **weekly, **relative),
        record("sysauto_pa", "January", run_type="on_demand", **fixed),
        record("sysauto_pa", "Off", run_type="daily", active="false", run_as_tz="Asia/Tokyo", **relative),
        *(
            record("pa_job_indicators", f"In {job}", job=ref(job), indicator=ref("All"), collect=2)
            for job in ("Sunday", "January", "Off")
        ),
        record("pa_job_indicator_breakdown_ex", "E", job_indicator=ref("In Sunday"), breakdown=ref("Owner")),
    )
    sunday, january = d.jobs["sunday"], d.jobs["january"]
    assert (d.timezone, sunday.schedule, sunday.exclude_breakdowns) == ("Europe/Berlin", "30 6 * * 0", ("owner",))
    assert (sunday.relative_start, sunday.relative_end) == (7, 1)
    assert (january.schedule, january.start, january.end) == (None, date(2024, 1, 1), date(2024, 1, 31))
    assert len(d.jobs) == 2 and "job 'Off': it is inactive" in account


@pytest.mark.skipif(not SETS.exists(), reason="needs ServiceNow's training exports")
@pytest.mark.parametrize("name", ["bucket-groups", "forecasting", "orlando"])
def test_the_training_sets_score_like_a_plain_count(name, cli, tmp_path):
    random, start = Random(3), datetime(2024, 1, 1)
    requests = [
        (
            start + timedelta(hours=random.randrange(1500)),
            start + timedelta(hours=random.randrange(2200)),
            random.random() < 0.7,
            random.choice(["hr", "legal", None]),
        )
        for _ in range(200)
    ]
    config = tmp_path / "imported.yaml"
    code, out, _ = cli("import", str(SETS / name), "--config", str(config))
    assert code == 0 and cli("check", "--config", str(config))[0] == 0
    assert ("script 'NeedIt.day': it is JavaScript" in out) == (name != "forecasting")

    weekly, monthly = Counter(), Counter()
    for created, needed, active, kind in requests:
        for monday in (start + timedelta(weeks=n) for n in range(13)):
            weekly[str(monday.date()), kind] += active and needed < monday and created < monday + timedelta(weeks=1)
        monthly[f"{needed:%Y-%m}-01", kind] += created.month <= needed.month
    with Desk(tmp_path, config.read_text()) as desk:
        desk.collect(
            [
                ticket(str(n), str(created), u_when_needed=str(needed), active=str(active).lower(), u_request_type=kind)
                for n, (created, needed, active, kind) in enumerate(requests)
            ]
        )
        for scores, expected, last in (("active_weekly", weekly, "2024-03-31"), ("due_monthly", monthly, "2024-04-30")):
            rows = desk.rows(f"needit_{scores}", "2024-01-01", last, by=["needit_request_type"])
            assert {(period, kind): value for period, kind, value, _ in rows if value} == +expected
            assert expected.total() > 100
