"""What is made from the list of metrics, or must agree with it."""

import re

import yaml

from deploy.grafana.build import FOLDER, files
from tests.metrics.prometheus import DEPLOY, promtool
from tests.metrics.table import PAGE, current_page, every_metric

RULES = DEPLOY / "prometheus"


def test_the_table_in_the_docs_is_current():
    assert PAGE.read_text() == current_page(), "run: python -m tests.metrics.table"


def test_no_two_metrics_share_a_name():
    names = list(map(str, every_metric()))
    assert sorted(names) == sorted(set(names))


def test_the_dashboards_are_current():
    assert {path: path.read_text() for path in FOLDER.iterdir()} == files(), "run: python -m deploy.grafana.build"


def test_dashboards_name_provisioned_data_sources():
    provisioned = yaml.safe_load((DEPLOY / "grafana/provisioning/datasources/scorestream.yaml").read_text())
    used = set(re.findall(r'"datasource": \{\s*"type": "(.*?)",\s*"uid": "(.*?)"', "".join(files().values())))
    assert used == {(source["type"], source["uid"]) for source in provisioned["datasources"]}


def test_promtool_accepts_the_configuration_and_the_alerts():
    assert "SUCCESS" in promtool("check", "config", "--syntax-only", RULES / "prometheus.yml")
    assert "SUCCESS" in promtool("test", "rules", RULES / "alerts_test.yml")


def test_every_alert_is_tested_and_reads_declared_metrics():
    rules, tests = (RULES / "alerts.yml").read_text(), yaml.safe_load((RULES / "alerts_test.yml").read_text())["tests"]
    fired = {case["alertname"] for test in tests for case in test["alert_rule_test"] if "exp_alerts" in case}
    assert fired == set(re.findall(r"- alert: (\w+)", rules))
    assert set(re.findall(r"scorestream_\w+", rules)) <= set(map(str, every_metric()))
