import json
import re
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path
from random import Random

import pytest

from scorestream.features.servicenow_import.pack import pack_text
from scorestream.model.definitions.load import load_with_warnings
from scorestream.runtime.operations.load import load_files
from tests.support.desk import Desk

EXPORTS = Path(__file__).parents[3] / "shared/data/servicenow-exports"
DAY, HOUR = timedelta(days=1), timedelta(hours=1)
TIMES = ("opened_at", "resolved_at", "closed_at", "sys_updated_on")
AGES = {1: "00-01 Day", 6: "01-05 Days", 31: "06-30 Days", 91: "31-90 Days", 10**6: "90+ Days"}


def counted(records, day):
    """Every score of the pack for one day, and the open incidents by age, in plain Python."""
    end = day + DAY
    last_second = end - timedelta(seconds=1)
    new, resolved, closed = (
        [r for r in records if r[at] and day <= r[at] < end and r["opened_at"] < end] for at in TIMES[:3]
    )
    open_ = [r for r in records if r["opened_at"] < end <= (r["resolved_at"] or end) and r["state"] != "8"]
    running = [min(r["opened_at"], r["sys_updated_on"]) for r in open_ if r["state"] != "3"]
    s = {
        "new": len(new),
        "open": len(open_),
        "resolved": len(resolved),
        "closed": len(closed),
        "backlog_growth": len(new) - len(resolved),
        "open_reassigned": sum(int(r["reassignment_count"] or 0) > 0 for r in open_),
        "open_reassignments": sum(int(r["reassignment_count"] or 0) for r in open_),
        "open_not_updated_5d": sum(r["sys_updated_on"] <= end - 5 * DAY for r in open_),
        "open_not_updated_30d": sum(r["sys_updated_on"] <= end - 30 * DAY for r in open_),
        "open_age_hours": sum((last_second - r["opened_at"]) / HOUR for r in open_),
        "open_update_age_hours": sum((last_second - r["sys_updated_on"]) / HOUR for r in open_),
        "open_bounced": 0,
        "resolved_by_first_group": sum(r["reassignment_count"] == "0" for r in resolved),
        "resolved_same_day": sum(r["opened_at"] >= day for r in resolved),
        "resolved_hours": sum((r["resolved_at"] - r["opened_at"]) / HOUR for r in resolved),
        "closed_by_self_service": sum(r["close_code"].lower().endswith("resolved by caller") for r in closed),
        "closed_not_solved": sum(r["close_code"].startswith("Not Solved") for r in closed),
        "closed_hours": sum((r["closed_at"] - r["opened_at"]) / HOUR for r in closed),
    }
    for name, part, whole, factor in (
        ("percent_new_critical", sum(r["priority"] == "1" for r in new), new, 100),
        ("average_age", s["open_age_hours"], open_, 1 / 24),
        ("average_update_age", s["open_update_age_hours"], open_, 1 / 24),
        ("average_reassignments", s["open_reassignments"], open_, 1),
        ("percent_reassigned", s["open_reassigned"], open_, 100),
        ("percent_not_updated_5d", s["open_not_updated_5d"], open_, 100),
        ("percent_not_updated_30d", s["open_not_updated_30d"], open_, 100),
        ("average_resolution_time", s["resolved_hours"], resolved, 1 / 24),
        ("percent_resolved_by_first_group", s["resolved_by_first_group"], resolved, 100),
        ("percent_resolved_same_day", s["resolved_same_day"], resolved, 100),
        ("open_hours_running", sum((end - since) / HOUR for since in running), open_, 1),
        ("resolved_hours_running", s["resolved_hours"], resolved, 1),
        ("resolved_hours_to_start", 0, [r for r in resolved if r["state"] == "2"], 1),
        ("average_close_time", s["closed_hours"], closed, 1 / 24),
        ("percent_self_service", s["closed_by_self_service"], closed, 100),
        ("percent_not_solved", s["closed_not_solved"], closed, 100),
    ):
        s[name] = part / len(whole) * factor if whole else None
    return s, Counter(next(AGES[top] for top in AGES if last_second - r["opened_at"] < top * DAY) for r in open_)


def assert_scores_match(desk, records, first, last):
    records = [r | {at: datetime.fromisoformat(r[at]) if r[at] else None for at in TIMES} for r in records]
    start = datetime.fromisoformat(first)
    days = [start + n * DAY for n in range((datetime.fromisoformat(last) - start).days + 1)]
    expected = [counted(records, day) for day in days]
    for name in desk.definitions.indicators:
        assert desk.values(name, first, last) == pytest.approx([s[name] for s, _ in expected], abs=1e-5), name
    by_age = {(day, age): value for day, age, value, _ in desk.rows("open", first, last, by=["age"]) if value}
    assert by_age == {
        (str(day.date()), age): n for day, (_, ages) in zip(days, expected, strict=True) for age, n in ages.items()
    }


def test_init_writes_the_pack_and_never_overwrites(cli, tmp_path):
    config = tmp_path / "scorestream.yaml"
    code, _, err = cli("init", "--pack", "incident", "--config", str(config))
    assert code == 2 and "servicenow-incident" in err and not config.exists()
    assert cli("init", "sample.csv", "--pack", "servicenow-incident", "--config", str(config))[0] == 2
    assert cli("init", "--pack", "servicenow-incident", "--config", str(config))[0] == 0
    assert load_with_warnings(config).warnings == []
    assert cli("init", "--pack", "servicenow-incident", "--config", str(config))[0] == 1


def test_every_indicator_equals_a_plain_count(tmp_path):
    random, records = Random(5), []
    for number in range(150):
        opened = datetime(2024, 1, 1) + random.randrange(240) * 6 * HOUR  # a quarter of them at midnight
        resolved = opened + random.randrange(20) * 6 * HOUR if number % 3 else None
        closed = resolved + 2 * DAY if resolved and number % 2 else None
        times = (opened, resolved, closed, closed or resolved or opened)
        records.append(
            {
                **{at: str(time or "") for at, time in zip(TIMES, times, strict=True)},
                "sys_id": str(number),
                "state": random.choice("12678"),
                "priority": random.choice("135"),
                "reassignment_count": random.choice("0012"),
                "close_code": random.choice(["Resolved by caller", "Not Solved (Too Costly)", "Solved", ""]),
            }
        )
    with Desk(tmp_path, pack_text("servicenow-incident")) as desk:
        desk.collect(records)
        assert_scores_match(desk, records, "2024-01-05", "2024-04-30")


def test_an_incident_that_ends_between_two_exports_counts_on_its_days(tmp_path):
    opened = {"sys_id": "1", "opened_at": "2024-01-01 09:00:00", "state": "2", "resolved_at": "", "closed_at": ""}
    ended = {"state": "7", "resolved_at": "2024-01-03 09:00:00", "closed_at": "2024-01-04 09:00:00"}
    with Desk(tmp_path, pack_text("servicenow-incident")) as desk:
        desk.collect([opened | {"sys_updated_on": "2024-01-02 09:00:00"}])
        desk.collect([opened | ended | {"sys_updated_on": "2024-01-05 09:00:00"}])
        found = [desk.values(name, "2024-01-01", "2024-01-05") for name in ("open", "resolved", "closed")]
    assert found == [[1, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 1, 0]]


def test_the_indicators_of_history_and_tasks(tmp_path):
    def version(day, state, group, **more):
        times = {"opened_at": "2024-01-01 00:00:00", "sys_updated_on": f"2024-01-0{day} 00:00:00"}
        return {"sys_id": "1", "state": state, "assignment_group": group, **times, **more}

    tasks = [{"sys_id": n, "incident": "1", "sys_updated_on": f"2024-01-0{n} 12:00:00"} for n in "1234"]
    with Desk(tmp_path, re.sub(r"^#(?=  )", "", pack_text("servicenow-incident"), flags=re.MULTILINE)) as desk:
        changes = [version(day, *pair) for day, pair in enumerate(("1a", "2b", "3a", "2b"), 1)]
        desk.collect([*changes, version(5, "6", "b", resolved_at="2024-01-05 00:00:00")])
        desk.collect(tasks, "incident_task")
        found = {name: desk.values(name, "2024-01-01", "2024-01-05") for name in desk.definitions.indicators}
    assert found["open_hours_running"] == [24, 48, 48, 72, None]
    assert found["open_bounced"] == found["open_many_tasks"] == [0, 0, 0, 1, 0]
    assert (found["resolved_hours_running"][-1], found["resolved_hours_to_start"][-1]) == (72, 24)


@pytest.mark.skipif(not EXPORTS.exists(), reason="needs ServiceNow's demo incidents")
@pytest.mark.slow
def test_a_real_export_scores_like_a_plain_count(tmp_path):
    records = json.loads((EXPORTS / "incident.json").read_text())["records"]
    with Desk(tmp_path, pack_text("servicenow-incident"), now="2024-12-01") as desk:
        load_files(desk.store, desk.definitions, [(EXPORTS / "incident.xml", "incident")], desk.clock)
        assert_scores_match(desk, records, "2023-11-01", "2024-05-31")
