import io

import orjson
import polars as pl
import pytest

from scorestream.clock import DAY
from scorestream.local.demo import workload
from scorestream.model.definitions.load import load
from scorestream.model.definitions.resolve import kept_columns

UNTIL = 1_798_761_600_000_000 + 12_345_678


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr(workload, "_SLICE", 3000)


def messages(changes=10_000, **options):
    return pl.concat(workload.incidents(changes, UNTIL, **options))


def records(frame):
    return pl.read_ndjson(io.StringIO("\n".join(frame["value"])))


@pytest.mark.parametrize("changes", [1, 7, 3000, 6001])
def test_exactly_the_changes_asked_for_in_order_within_the_year(changes):
    times = messages(changes)["time"]
    assert len(times) == changes
    assert times.is_sorted()
    assert UNTIL - 366 * DAY < times.min() <= times.max() < UNTIL


def test_the_seed_decides_everything():
    assert messages(500).equals(messages(500))
    assert set(messages(500)["key"]).isdisjoint(messages(500, seed=1)["key"])


def test_shuffling_keeps_the_versions_and_spreads_each_incident():
    shuffled = messages(shuffled=True)
    assert shuffled.sort("value").equals(messages().sort("value"))
    spread = shuffled.with_row_index().group_by("key").agg(pl.max("index") - pl.min("index"))["index"]
    assert spread.median() > shuffled.height / 3


def test_debezium_wraps_the_same_records():
    for plain, wrapped in zip(messages(300).iter_rows(), messages(300, debezium=True).iter_rows(), strict=True):
        envelope = orjson.loads(wrapped[1])
        assert orjson.loads(wrapped[0]) == {"sys_id": plain[0]}
        assert envelope["after"] == orjson.loads(plain[1])
        assert envelope["source"]["ts_ms"] * 1000 == plain[2]


def test_an_incident_lives_a_possible_life():
    versions = records(messages())
    resolved = pl.col("resolved_at") != ""
    rules = versions.select(
        counted=pl.col("sys_mod_count").cast(pl.Int64) == pl.int_range(pl.len()).over("sys_id"),
        opened_once=pl.col("opened_at") == pl.col("sys_updated_on").first().over("sys_id"),
        one_number=pl.col("sys_id").n_unique().over("number") == 1,
        resolved_by_state=resolved == pl.col("state").is_in(["Resolved", "Closed", "Canceled"]),
        resolved_in_life=~resolved | pl.col("resolved_at").is_between("opened_at", "sys_updated_on"),
        named=pl.col("sys_id").str.contains("^[0-9a-f]{32}$"),
    )
    assert [rule.name for rule in rules if not rule.all()] == []


def test_the_shape_is_the_documented_one():
    frame = messages()
    versions = records(frame)
    assert versions.dtypes == [pl.String] * 26
    assert frame["value"].str.len_bytes().mean() == pytest.approx(700, rel=0.05)
    assert versions.height / versions["sys_id"].n_unique() == pytest.approx(5.4, rel=0.05)
    assert (frame["time"].cast(pl.Datetime("us")).dt.weekday() > 5).mean() < 0.1
    assert set(versions["caller_id"]) <= set(workload.users(UNTIL)["key"])


def test_the_definitions_load_and_name_only_generated_fields():
    definitions = load(workload.DEFINITIONS)
    assert len(definitions.indicators) == 12
    assert set(kept_columns(definitions, "incident")) <= set(records(messages(10)).columns)
