import json
from dataclasses import replace
from functools import partial

import pytest

from scorestream.clock import DAY, HOUR
from scorestream.features.producer_statistics.hours import apply_reports
from scorestream.storage.database import Store
from tests.support.reports import DESK, NOON, report


@pytest.fixture
def producers(cli, tmp_path):
    url = f"sqlite:///{tmp_path}/store.db"
    reports = [
        report(hour=NOON + 11 * HOUR, messages=2, bytes=30, failed=1),
        report(hour=NOON + 12 * HOUR, messages=4, bytes=50, aborted=3),
        report(identity=replace(DESK, id="=1+1", domain="hr"), hour=NOON - DAY, messages=1, bytes=1),
        report(role="consumer", messages=6, bytes=80, lag={0: 7}, catch_up_seconds=0.5),
    ]
    with Store(url) as store:
        apply_reports(store, [each.encode() for each in reports])
    return partial(cli, "producers", "--store", url)


def test_both_tables_are_shown(producers):
    listed, statistics = (table.splitlines() for table in producers().stdout.split("\n\n"))
    assert listed[1].split() == ["1", "SCRIPT_V2", "incident", "desk", "orders", "global"]
    assert (len(listed), len(statistics)) == (3, 4)


def test_csv_of_one_day(producers):
    assert producers("--format", "csv", "--from", "2026-05-24", "--to", "2026-05-24").stdout.splitlines() == [
        "number,type,table,id,topic,domain,collection_time,produced_bytes,produced_messages,failed,aborted",
        "1,SCRIPT_V2,incident,desk,orders,global,2026-05-24T23:00:00Z,30,2,1,0",
    ]


def test_an_id_stays_text_in_a_spreadsheet(producers):
    rows = producers("list", "--domain", "hr", "--format", "csv").stdout.splitlines()
    assert rows[1:] == ["2,SCRIPT_V2,incident,'=1+1,orders,hr"]


def test_consumers_as_json(producers):
    [row] = json.loads(producers("consumers", "--format", "json").stdout)
    assert (row["consumed_messages"], row["consumed_bytes"], row["lag"], row["catch_up_seconds"]) == (6, 80, 7, 0.5)


def test_no_match_is_said_on_stderr(producers):
    result = producers("--topic", "none", "--format", "json")
    assert (result.code, json.loads(result.stdout)) == (0, [])
    assert "Nothing has been reported" in result.stderr


@pytest.mark.parametrize("wrong", [["--from", "May"], ["--from", "2026-05-25", "--to", "2026-05-24"], ["other"]])
def test_wrong_usage(producers, wrong):
    assert producers(*wrong).code == 2
