"""Files that real systems wrote."""

import json
import zipfile
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

from scorestream.connectors.formats import faults
from scorestream.connectors.formats.batches import Rows
from scorestream.engine.versions import AT, KEY, KIND, OFFSET, ROW, SEQUENCE, Kind
from tests.formats.feeding import accepted, causes, decoder, instant, messages, offsets

DATA = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.exists(), reason="the sample files are not here")

PRODUCT = {"name": "text", "weight": "decimal"}
TEN, EIGHT = (10, 42.565), (8, 35.695)


def lines(name):
    return messages(*(DATA / "cdc-flink" / f"{name}.jsonl").read_bytes().splitlines())


def final(versions):
    last = versions.sort(AT, SEQUENCE, OFFSET, ROW).unique(KEY, keep="last")
    return last.filter(pl.col(KIND) <= Kind.UPDATE)


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("debezium-data-schema-include", {"envelope": "debezium"}, TEN),
        ("debezium-data-schema-exclude", {"envelope": "debezium"}, TEN),
        ("debezium-postgres-data-schema-include", {"envelope": "debezium"}, TEN),
        ("debezium-postgres-data-schema-exclude", {"envelope": "debezium", "upstream_table": "products"}, TEN),
        ("ogg-data", {"envelope": "goldengate"}, TEN),
        ("maxwell-data", {"envelope": "maxwell"}, EIGHT),
        ("canal-data", {"envelope": "canal"}, EIGHT),
        ("canal-data-filter-table", {"envelope": "canal", "upstream_table": "mydb.product"}, EIGHT),
    ],
)
def test_a_feed_ends_in_its_final_table(name, settings, expected):
    versions = accepted(decoder(PRODUCT, **settings), lines(name))
    table = final(versions)
    assert (table.height, round(float(table["weight"].sum()), 3)) == expected
    assert versions[AT].is_between(instant("2020-05-01"), instant("2020-10-01")).all()


def test_a_deletion_without_a_row_is_reported():
    decoded = decoder(PRODUCT, envelope="debezium").decode(lines("debezium-postgres-data-replica-identity"))
    assert final(decoded.versions).height == 11
    assert causes(decoded) == [(15, faults.NO_KEY)]
    assert "REPLICA IDENTITY" in decoded.rejected[0].reason


def test_every_mysql_type():
    text = (DATA / "cdc-paimon" / "debezium-mysql-all-types.txt").read_bytes()
    expected = {
        "_date": ("date", date(2023, 3, 23)),
        "_datetime": ("datetime", datetime(2023, 3, 23, 14, 30, 5)),
        "_datetime3": ("datetime", datetime(2023, 3, 23, 14, 30, 5, 123000)),
        "_datetime6": ("datetime", datetime(2023, 3, 23, 14, 30, 5, 123456)),
        "_timestamp": ("datetime", datetime(2023, 3, 23, 22, 0, 10, 123456)),
        "_time": ("duration", timedelta(hours=10, minutes=13, seconds=23)),
        "_numeric": ("decimal", Decimal("12345.110")),
        "_big_decimal": ("decimal", Decimal("2222222222222222300000001111.1234567890")),
        "_boolean": ("boolean", True),
    }
    fields = {name: type for name, (type, _) in expected.items()}
    batch = messages(text[text.index(b"\n{") :])
    [row] = accepted(decoder(fields, envelope="debezium", key=["pt", "_id"], keep="all"), batch).to_dicts()
    assert {name: row[name] for name in expected} == {name: value for name, (_, value) in expected.items()}


def test_the_servicenow_export():
    records = json.loads((DATA / "servicenow-exports" / "incident.json").read_bytes())["records"]
    fields = {"active": "boolean", "business_duration": "duration", "resolved_at": "datetime", "watch_list": "list"}
    table = decoder(fields, envelope="servicenow", key="sys_id", updated_at="sys_updated_on", sequence="sys_mod_count")
    versions = accepted(table, messages(*records))
    assert (versions[KEY].n_unique(), versions["active"].sum()) == (70, 42)
    assert timedelta(hours=8) in versions["business_duration"].to_list()


def read_as_python_does(cells, format, **settings):
    cells = cells.with_columns(id=pl.lit("1"))
    times = [name for name in cells.columns if name != "id"]
    versions = accepted(decoder(dict.fromkeys(times, "datetime"), **settings), Rows(offsets(cells.height), cells))
    for name in times:
        assert versions[name].to_list() == [
            None if cell in (None, "?") else datetime.strptime(cell, format) for cell in cells[name]
        ]


def test_jira_dates():
    cells = pl.read_csv(DATA / "jira-hadoop" / "hadoop_bugs.csv", columns=["Created", "Resolved"], infer_schema=False)
    read_as_python_does(cells, "%d/%b/%y %H:%M")


def test_the_incident_log_dates():
    with zipfile.ZipFile(DATA / "uci-servicenow-incidents" / "incident_event_log.zip") as archive:
        text = archive.read(archive.namelist()[0])
    cells = pl.read_csv(text, columns=["sys_updated_at", "resolved_at"], infer_schema=False).gather_every(20)
    read_as_python_does(cells, "%d/%m/%Y %H:%M", date_order="dmy", null_values="?")
