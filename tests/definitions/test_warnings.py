import pytest

from scorestream.model.definitions.load import load_with_warnings
from scorestream.model.definitions.model import Definitions
from tests.support.desk import Desk


def loaded(tmp_path, text):
    (tmp_path / "scorestream.yaml").write_text(text)
    return load_with_warnings(tmp_path / "scorestream.yaml")


@pytest.mark.parametrize(
    ("own", "key", "warns"), [("text", "integer", True), ("integer", "text", True), ("integer", "integer", False)]
)
def test_a_reference_of_another_type_than_its_key_is_reported(own, key, warns, tmp_path):
    text = f"""
    tables:
      user: {{key: id, fields: {{id: {key}}}}}
      ticket: {{key: id, fields: {{by: {own}}}, references: {{caller: {{table: user, field: by}}}}}}
    """
    expected = f"tables.ticket.references.caller.field: 'by' is {own}, but the key 'id' of 'user' is {key}"
    assert [expected in str(warning) for warning in loaded(tmp_path, text).warnings] == [True] * warns


@pytest.mark.parametrize(
    "setting",
    [
        "keep_scores_for.frequency: 732;105;53;40;60;30;20;20;20;10;10",
        "keep_snapshots_for.frequency: 183;26;13;10;15;8;5;5;5;3;3",
        "max_external_elements: 5000",
        "script.use.sandbox: false",
    ],
)
def test_servicenow_properties_without_a_use_are_reported_as_not_needed(setting, tmp_path):
    found = loaded(tmp_path, f"limits:\n  com.snc.pa.dc.{setting}\n")
    assert ["is not needed" in warning.message for warning in found.warnings] == [True]
    assert Definitions.model_validate_json(found.definitions.model_dump_json()) == found.definitions


@pytest.mark.parametrize(
    ("where", "count", "warning"),
    [
        ("code >= '2'", 1, "declare `code: integer`"),
        ("code BETWEEN '1' AND '2'", 1, "declare `code: integer`"),
        ("code >= '2026-01-01'", 1, "declare `code: datetime`"),
        ("code > id", 1, "both text"),
        ("greatest(code, id) = code", 1, "both text"),
        ("NOT code = NULL", 0, "IS NULL"),
        ("code NOT IN ('3', NULL)", 0, "IS NULL"),
        ("CAST(code AS TEXT) >= '2'", 1, None),
        ("code < 'A'", 2, None),
        ("worked > 3600 AND worked < 3601.5", 1, None),
    ],
)
def test_doubtful_comparisons_mean_what_they_do_in_sql_and_are_reported(where, count, warning, tmp_path, caplog):
    text = f"""
    tables: {{ticket: {{key: id, updated_at: at, fields: {{worked: duration}}}}}}
    sources: {{some: {{table: ticket, where: "{where}"}}}}
    indicators: {{some: {{source: some}}}}
    """
    with Desk(tmp_path, text) as desk:
        desk.collect("id,at,code,worked\n1,2024-03-01,3,3600\n2,2024-03-01,10,3601\n")
        assert desk.values("some", "2024-03-01") == [count]
    assert [warning in message for message in caplog.messages if "sources.some" in message] == [True] * bool(warning)
