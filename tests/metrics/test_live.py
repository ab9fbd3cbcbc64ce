"""Two workers on Kafka and PostgreSQL, scraped by a real Prometheus, and every query of the dashboards."""

import json
import re
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import psycopg
import pytest

from scorestream import Producer
from scorestream.clock import DAY, system_clock, to_datetime
from scorestream.connectors.kafka.admin import Admin
from scorestream.features.cleaner.foreground import clean
from scorestream.features.controls.planning import begin_run
from scorestream.features.controls.queues import work_through
from scorestream.settings import Settings
from scorestream.web.server import serving
from tests.metrics.prometheus import DEPLOY, Scrape, promtool, scraping
from tests.metrics.table import every_metric
from tests.support.desk import Desk
from tests.support.kafka import unique
from tests.support.postgres import fresh_database, postgres_server
from tests.support.waiting import wait_for
from tests.support.web import token
from tests.support.workers import running

ODD = 'o\'hara "x" \\ $__timeFrom() é'
RECORDS = 60

DEFINITIONS = """
tables:
  incident: {topics: [TOPIC], key: id, updated_at: at, domain: domain}
sources:
  all: {table: incident}
breakdowns:
  team: {value: team}
indicators:
  all: {source: all, breakdowns: [team]}
  twice: {formula: "2 * [[all]]"}
controls:
  schedule: null
  templates:
    few: {table: incident, target: 1, at_target: fail}
  items:
    desk: {templates: [few]}
cleaner:
  rules:
    logs: {table: job_logs, age: 90 days}
"""


@pytest.fixture(scope="module")
def live(tmp_path_factory, brokers, shared_server):
    folder, topic = tmp_path_factory.mktemp("live"), unique()
    url = fresh_database(shared_server(postgres_server))
    settings = Settings(brokers=brokers, name=unique(), store=url, http="127.0.0.1:0", broker_timeout=60)
    with ExitStack() as stack:
        desk = stack.enter_context(Desk(folder, DEFINITIONS.replace("TOPIC", topic), url))
        secret = token(desk, "viewer", "kafka_admin")
        sites = [stack.enter_context(serving(settings, system_clock)) for _ in range(2)]
        query = stack.enter_context(scraping(folder, [site.address for site in sites], secret))
        client = httpx.Client(headers={"Authorization": f"Bearer {secret}"}, trust_env=False, timeout=60)
        stack.enter_context(client)
        send_records(settings, topic)
        for site in sites:
            site.worker = stack.enter_context(running(settings, desk.definitions))
        wait_for(lambda: query('scorestream_score{indicator="all"}') == [RECORDS], "the scores", interval=0.3)
        reader = sites[0].worker.reader
        begun = begin_run(reader, "demand", queued=False)
        work_through(reader, begun.run.id, begun)
        clean(desk.store, desk.definitions, system_clock)
        yield SimpleNamespace(
            query=query,
            url=url,
            topic=topic,
            scrapes=lambda: [Scrape(client.get(f"{site.address}/metrics")) for site in sites],
        )


def send_records(settings, topic):
    with Admin(settings) as admin:
        admin.ensure_record_topic(topic)
        admin.ensure_own_topics(record_topics=[topic])
    config, reports = {"bootstrap.servers": settings.brokers}, settings.topic("producer-reports")
    with Producer(config, producer_id="desk", report_topic=reports) as producer:
        for n in range(RECORDS):
            at = to_datetime(system_clock() - (1 + n % 3) * DAY).isoformat()
            record = {"id": n, "at": at, "team": f"t{n % 12}", "domain": "emea" if n % 4 else ODD}
            producer.produce(topic, json.dumps(record), str(n))
        producer.produce(topic, "not JSON")


def dashboards():
    return [json.loads(path.read_text()) for path in sorted((DEPLOY / "grafana/dashboards").iterdir())]


def queries(key):
    panels = [panel for board in dashboards() for panel in board["panels"]]
    return {target[key]: panel["title"] for panel in panels for target in panel.get("targets", ()) if key in target}


def interpolated(text, since=30 * DAY, **variables):
    """As Grafana does it: first the variables, and then the macros, wherever they stand."""

    def quoted(match):
        value = variables[match[1]].replace('"', '\\"')
        return {"sqlstring": "'" + value.replace("'", "''") + "'", "doublequote": f'"{value}"'}[match[2]]

    text = re.sub(r"\$\{(\w+):(\w+)\}", quoted, text).replace("$__rate_interval", "1m")
    for macro, instant in (("$__timeFrom()", system_clock() - since), ("$__timeTo()", system_clock())):
        text = text.replace(macro, f"'{to_datetime(instant).isoformat()}'")
    assert "$" not in text, "a variable is not quoted"
    return text


def test_two_workers_count_nothing_twice(live):
    totals = {
        "count(scorestream_worker_info)": 2,
        "sum(scorestream_worker_leads)": 1,
        "sum(scorestream_versions_stored_total)": RECORDS,
        "sum(scorestream_messages_rejected_total)": 1,
        "sum(scorestream_table_versions)": RECORDS,
        "sum(scorestream_dead_letters)": 1,
        "sum(scorestream_table_lag_messages)": 0,
        'sum(scorestream_score{indicator="twice"})': 2 * RECORDS,
        'sum(scorestream_breakdown_score{indicator="all"})': RECORDS,
        'sum(scorestream_producer_messages_total{id="desk"})': RECORDS + 1,
        'sum(scorestream_control_indicators{outcome="fail"})': 1,
        "sum(scorestream_control_open_issues)": 1,
    }
    for expression, total in totals.items():
        wait_for(lambda: live.query(expression) == [total], expression, interval=0.3)  # noqa: B023
    assert live.query(f'sum(scorestream_messages_read_total{{topic="{live.topic}"}})')[0] > RECORDS


def test_every_panel_on_prometheus_gets_data(live):
    assert len(queries("expr")) > 30
    for expression, title in queries("expr").items():
        wait_for(lambda: live.query(interpolated(expression, indicator="all")), title, interval=0.3)  # noqa: B023


def test_promtool_finds_nothing_and_every_metric_is_given(live):
    scrapes = live.scrapes()
    assert [promtool("check", "metrics", stdin=scrape.text) for scrape in scrapes] == ["", ""]

    def missing():
        text = "".join(scrape.text for scrape in live.scrapes())
        return [str(metric) for metric in every_metric() if f"# TYPE {metric} {metric.kind}\n" not in text]

    wait_for(lambda: not missing(), "every metric", interval=0.3)


@pytest.mark.parametrize(
    ("domain", "score", "since"),
    [("All records", RECORDS, 30 * DAY), (ODD, RECORDS / 4, 30 * DAY), ("All records", RECORDS, 1)],
)
def test_every_panel_on_postgresql_gets_data(live, domain, score, since):
    """As a role that has only what deploy/ grants. A time range may lie within one period, such as a quarter."""
    role, chosen, began = unique().replace("-", "_"), {}, to_datetime(system_clock() - since)
    with psycopg.connect(live.url, autocommit=True) as connection:
        grants = (DEPLOY / "postgres/grants.sql").read_text().replace("TO grafana", f"TO {role}")
        connection.execute(f"CREATE ROLE {role}; {grants}; SET ROLE {role}")

        def rows(sql):
            return connection.execute(interpolated(sql, since, **chosen)).fetchall()

        [variables] = [found for board in dashboards() if (found := board["templating"].get("list"))]
        for variable, text in zip(variables, ("all", domain, "team"), strict=True):
            chosen[variable["name"]] = {row[0]: row[-1] for row in rows(variable["query"])}[text]
        answers = {title: rows(sql) for sql, title in queries("rawSql").items()}
    assert len(answers) == 4 and all(answers.values())
    assert all(time >= began for title in ("Score", "The ten largest elements") for time, *_ in answers[title])
    assert answers["Score"][-1][1] == answers["Periods"][0][1] == score
    assert len({label for _, label, _ in answers["The ten largest elements"]}) == (3 if domain == ODD else 10)
