import pytest

from scorestream.definitions.load import load_with_warnings
from scorestream.definitions.model import Definitions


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
