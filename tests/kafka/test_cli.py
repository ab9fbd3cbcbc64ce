import json
import logging
import shlex
import subprocess
import sys

import jsonschema
import pytest

from scorestream.connectors.kafka.topics import declared_groups, declared_topics
from scorestream.logs import set_up_logging

DEFINITIONS = """
tables:
  incident: {topics: [desk.incident], key: id}
sources:
  all: {table: incident}
indicators:
  all: {source: all, aggregate: count}
"""


@pytest.fixture(autouse=True)
def definitions(tmp_path, monkeypatch):
    (tmp_path / "scorestream.yaml").write_text(DEFINITIONS)
    monkeypatch.chdir(tmp_path)


def acls(result):
    assert result.code == 0, result.stderr
    return {acl["name"]: acl["operations"] for acl in json.loads(result.stdout)["acls"]}


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("--name early topics", "early"),
        ("topics --name late", "late"),
        ("--name early topics --name late", "late"),
        ("--name topics topics", "topics"),
        ("topics", "variable"),
    ],
)
def test_shared_flags_work_on_either_side_of_the_command(cli, words, name):
    assert f"{name}.shards" in acls(cli(*words.split(), "--format", "json", env={"SCORESTREAM_NAME": "variable"}))


def test_a_wrong_flag_is_wrong_usage(cli):
    assert cli("topics", "--http", "8420") == (2, "", "scorestream: --http: give HOST:PORT, such as 127.0.0.1:8420\n")


def test_help_imports_nothing_heavy():
    script = "import sys; from scorestream.cli.main import build; build(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"polars", "pydantic", "sqlalchemy", "confluent_kafka", "faust", "fastapi"}.isdisjoint(loaded)


@pytest.mark.parametrize("feature", [None, "alerts"])
def test_topics_lists_what_the_features_in_use_need(cli, tmp_path, feature):
    if feature:
        (tmp_path / "scorestream.yaml").write_text(
            DEFINITIONS + "alerts: {thresholds: {t: {indicator: all, above: 1}}}"
        )
    text = cli("topics").stdout
    for declared in [*declared_topics().values(), *declared_groups().values()]:
        needed = declared.feature in (None, feature)
        assert (f"scorestream.{declared.role}" in text, declared.purpose in text) == (needed, needed)
    assert ["topic", "desk.incident", "Read"] in [line.split() for line in text.splitlines()]


def test_the_acls_follow_the_settings(cli):
    def under(**variables):
        return acls(cli("topics", "--format", "json", env={f"SCORESTREAM_{k}": v for k, v in variables.items()}))

    assert under()["scorestream.shards"] == ["Read", "Create"]
    assert under(CREATE_TOPICS="false", TOPIC_SHARDS="ours")["ours"] == ["Read"]
    assert under(READ_ONLY="true") == {"desk.incident": ["Read"]}


@pytest.mark.parametrize(
    ("variable", "name", "message"),
    [
        ("TOPIC_SHARD", "x", "no topic 'shard'; did you mean 'shards'?"),
        ("GROUP_INTAKE", "scorestream.scoring", "both named 'scorestream.scoring'"),
        ("TOPIC_DEAD_LETTERS", "desk.incident", "both a table's topic and one of Scorestream's"),
    ],
)
def test_a_harmful_renaming_is_refused(cli, variable, name, message):
    result = cli("topics", env={f"SCORESTREAM_{variable}": name})
    assert result.code == 2
    assert message in result.stderr


def test_names_stay_one_word_in_the_script(cli):
    principal = "User:CN=o'Neil, $(date)"
    script = cli("topics", "--format", "shell", "--principal", principal).stdout
    grants = [shlex.split(line) for line in script.splitlines() if line.startswith("kafka-acls.sh")]
    assert {words[words.index("--allow-principal") + 1] for words in grants} == {principal}


@pytest.mark.parametrize("topic", declared_topics().values(), ids=list(declared_topics()))
def test_message_schemas_are_json_schema(topic):
    jsonschema.Draft202012Validator.check_schema(topic.key)
    jsonschema.Draft202012Validator.check_schema(topic.value)


def test_logs_are_json_lines_off_a_terminal(capsys):
    set_up_logging()
    logging.getLogger("scorestream.intake").info("read %d\nchanges", 3, extra={"table": "incident"})
    logging.getLogger("scorestream.intake").debug("hidden")
    logging.getLogger("faust").info("hidden")
    logging.getLogger("librdkafka").critical("hidden")

    captured = capsys.readouterr()
    entry = json.loads(captured.err)
    assert (entry["level"], entry["message"], entry["table"]) == ("info", "read 3\nchanges", "incident")
    assert captured.out == ""


def test_logs_are_plain_and_harmless_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    set_up_logging()
    logging.getLogger("scorestream").warning("bad value %s", "\x1b[2J\nforged")

    assert capsys.readouterr().err.endswith(" warning bad value \\x1b[2J\\nforged\n")
