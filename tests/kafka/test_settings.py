from pathlib import Path

import pytest

from scorestream.errors import UsageError
from scorestream.settings import Settings, load_settings


def test_defaults_stay_on_this_machine():
    settings = Settings(config=Path("/srv/desk/scorestream.yaml"))

    assert settings.store_url == "sqlite:////srv/desk/scorestream.db"
    assert (settings.http_host, settings.http_port) == ("127.0.0.1", 8420)
    assert settings.roles == {"intake", "scoring", "upkeep"}


def test_arguments_win_over_variables_and_empty_variables_are_unset(monkeypatch):
    monkeypatch.setenv("SCORESTREAM_NAME", "from-variable")
    monkeypatch.setenv("SCORESTREAM_HTTP", "[::1]:80")
    monkeypatch.setenv("SCORESTREAM_ROLES", "intake, upkeep")
    monkeypatch.setenv("SCORESTREAM_BROKERS", "")

    settings = load_settings(name="from-flag")

    assert (settings.name, settings.http_host, settings.brokers) == ("from-flag", "::1", "127.0.0.1:9092")
    assert settings.roles == {"intake", "upkeep"}


def test_each_topic_and_group_can_be_renamed(monkeypatch):
    monkeypatch.setenv("SCORESTREAM_TOPIC_DEAD_LETTERS", "Team.DLQ")
    monkeypatch.setenv("SCORESTREAM_GROUP_INTAKE", "team-reader")

    settings = load_settings(name="desk")

    assert [settings.topic("dead-letters"), settings.topic("shards")] == ["Team.DLQ", "desk.shards"]
    assert [settings.group("intake"), settings.group("scoring")] == ["team-reader", "desk.scoring"]


@pytest.mark.parametrize(
    ("variable", "text"),
    [
        ("NAME", "two words"),
        ("HTTP", "8420"),
        ("HTTP", "localhost:99999"),
        ("ROLES", "intake,scorer"),
        ("ROLES", ","),
        ("READ_ONLY", "perhaps"),
        ("BROKER_TIMEOUT", "nan"),
        ("TOPIC_SHARDS", "a/b"),
        ("KAFKA", "a=b"),
    ],
)
def test_a_wrong_variable_is_named(monkeypatch, variable, text):
    monkeypatch.setenv(f"SCORESTREAM_{variable}", text)
    with pytest.raises(UsageError, match=f"SCORESTREAM_{variable.split('_')[0]}"):
        load_settings()


def test_secrets_are_not_shown(monkeypatch):
    monkeypatch.setenv("SCORESTREAM_KAFKA_SASL_PASSWORD", "hunter2")
    monkeypatch.setenv("SCORESTREAM_STORE", "postgresql://me:hunter2@db/scores")
    assert "hunter2" not in f"{load_settings()} {load_settings()!r}"

    with pytest.raises(UsageError, match=r"^--brokers: ") as caught:
        load_settings(brokers="me:hunter2@kafka:9092")
    assert "hunter2" not in str(caught.value)


def test_every_setting_is_documented():
    docs = Path(__file__).parents[2] / "docs"
    page = (docs / "reference/settings.md").read_text()
    page += (docs / "guides/sign-in.md").read_text().replace("`", "SCORESTREAM_OIDC_")  # it leaves that prefix out
    variables = [
        f"SCORESTREAM_{field.upper().removesuffix('NAMES').removesuffix('VARIABLES')}"
        for field in Settings.model_fields
    ]
    assert [variable for variable in variables if variable not in page] == []
