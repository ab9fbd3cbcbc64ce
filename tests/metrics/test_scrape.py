"""What /metrics says of a store, and to whom."""

import pytest

from scorestream.clock import DAY, MINUTE
from scorestream.features.producer_statistics import tables
from scorestream.runtime.metrics import scores
from scorestream.runtime.operations import recollect
from tests.metrics.prometheus import Scrape, promtool
from tests.support.desk import Desk, instant
from tests.support.reports import report
from tests.support.web import bearer, client_of

ODD = 'a "b" \\ c\nd\0'

DEFINITIONS = """
domains: {hierarchy: {berlin: emea}}
limits: {max_errors: 10}
tables:
  incident: {key: id, updated_at: at, domain: domain, fields: {opened: datetime}}
  team: {key: id, updated_at: at}
sources:
  all: {table: incident}
  new: {table: incident, where: opened >= period_start AND opened < period_end, max_rows_per_source: 2}
  strict: {table: incident, max_rows_per_source: 3}
  teams: {table: team}
breakdowns:
  team: {value: team, labels: {t1: Network}}
  id: {value: id}
indicators:
  all: {source: all, breakdowns: [team, id], matrix: true}
  new: {source: new}
  share: {formula: "100 * [[new]] / [[all]]"}
  strict: {source: strict, breakdowns: [team]}
  teams: {source: teams}
  survey: {manual: true}
"""


def incident(key, day, domain, team):
    return {"id": key, "at": day, "opened": day, "domain": domain, "team": team}


@pytest.fixture
def desk(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if getattr(request, "param", None) == "postgresql" else None
    with Desk(tmp_path, DEFINITIONS, url, now="2024-06-01T12:00") as desk:
        desk.collect(
            [
                incident("1", "2024-05-31", "emea", "t1"),
                incident("2", "2024-05-31", "berlin", None),
                incident("3", "2024-05-31", "apac", ODD),
                incident("4", "2024-06-01", "emea", "t1"),
                incident("5", "no time", "emea", "t1"),
            ]
        )
        with desk.store.write() as connection:
            for hour in ("2024-05-31T23:00", "2024-06-01T09:00", "2024-06-01T10:00"):
                tables.add(connection, [report(hour=instant(hour), messages=7, bytes=700, failed=1)])
        yield desk


@pytest.fixture
def client(desk):
    with client_of(desk) as client:
        yield client


@pytest.mark.parametrize("desk", ["sqlite", "postgresql"], indirect=True)
def test_the_figures_of_a_store(client):
    seen = Scrape(client.get("/metrics"))
    assert seen.by("score", "indicator") == {"all": 4, "new": 1, "share": 25, "teams": 0}
    assert [name for name, withheld in seen.by("score_withheld", "indicator").items() if withheld] == ["strict"]
    assert seen.by("breakdown_score", "indicator", "element", "label", breakdown="team") == {
        ("all", "t1", "Network"): 2,
        ("all", "", "Unmatched"): 1,
        ("all", ODD, ODD): 1,
    }
    assert seen.value("breakdown_series_omitted") == 0

    figures = ("limit_allowed", "limit_used", "limit_peak", "limit_breached_periods")
    assert [seen.value(name, source="new") for name in figures] == [2, 1, 3, 1]
    assert [seen.value(name, subject="table 'incident'") for name in figures[:2]] == [10, 1]
    assert seen.by("dead_letters", "table") == {"incident": 1}
    assert seen.by("table_versions", "table") == {"incident": 4, "team": 0}
    assert seen.value("jobs", kind="collection", state="collected with errors") == 1
    assert seen.value("last_job_failed", kind="collection") == 1
    assert [seen.value(f"producer_{name}_total") for name in ("messages", "bytes", "failed_messages")] == [14, 1400, 2]
    assert "source_scored_timestamp_seconds" not in seen.names  # files grow old, and that is no fault
    assert promtool("check", "metrics", stdin=seen.text) == ""


def test_figures_follow_the_store_and_the_clock(desk, client):
    assert Scrape(client.get("/metrics")).value("recollection_phase", phase="none") == 1
    desk.now += MINUTE
    desk.collect([incident("6", "2024-06-01", "emea", "t1")])
    recollect.begin(desk.store, desk.definitions, desk.clock)
    seen = Scrape(client.get("/metrics"))
    assert seen.value("score", indicator="new") == seen.value("limit_used", source="new") == 2
    assert (seen.value("recollection_phase", phase="none"), seen.value("recollection_progress_ratio")) == (0, 0)

    desk.now += DAY
    seen = Scrape(client.get("/metrics"))
    assert "score" not in seen.names  # yesterday's is not passed off as today's
    assert seen.value("producer_messages_total") == 0


@pytest.mark.parametrize(
    ("setting", "value", "given", "omitted"),
    [
        ("MOST_BREAKDOWN_SERIES", 7, {"team", "id"}, 0),
        ("MOST_BREAKDOWN_SERIES", 6, {"team"}, 4),
        ("MOST_BREAKDOWN_SERIES", 2, set(), 7),
        ("LONGEST_ELEMENT", 5, {"id"}, 3),
    ],
)
def test_a_breakdown_is_given_whole_or_not_at_all(client, monkeypatch, setting, value, given, omitted):
    monkeypatch.setattr(scores, setting, value)
    seen = Scrape(client.get("/metrics"))
    assert set(seen.by("breakdown_score", "breakdown")) == given
    assert seen.value("breakdown_series_omitted") == omitted
    assert seen.value("score", indicator="all") == 4


def test_a_token_sees_what_its_roles_and_domains_allow(desk, client):
    viewer, limited = bearer(desk, "viewer"), bearer(desk, "viewer", "kafka_admin", domains=["emea"])
    assert client.get("/metrics").status_code == 401
    assert client.get("/metrics", headers=bearer(desk, "kafka_admin")).status_code == 403
    assert "producer_messages_total" not in Scrape(client.get("/metrics", headers=viewer)).names

    seen = Scrape(client.get("/metrics", headers=limited))
    assert seen.names == {"score", "score_withheld", "breakdown_score", "breakdown_series_omitted"}
    assert seen.by("score", "indicator", "domain") == {
        ("all", "emea"): 3,
        ("new", "emea"): 1,
        ("share", "emea"): pytest.approx(100 / 3),
    }
    assert seen.by("breakdown_score", "element", breakdown="team") == {"t1": 2, "": 1}
    assert client.get("/metrics?domain=apac", headers=limited).status_code == 403
    assert Scrape(client.get("/metrics?domain=berlin", headers=limited)).value("score", indicator="all") == 1

    several = Scrape(client.get("/metrics?domain=apac&domain=emea&domain=emea", headers=viewer))
    assert several.by("score", "domain", indicator="all") == {"apac": 1, "emea": 3}
    own = bearer(desk, "viewer", "kafka_admin", domains=["global"])
    assert Scrape(client.get("/metrics", headers=own)).by("producer_messages_total", "id") == {"desk": 14}
