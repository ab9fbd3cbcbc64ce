import pytest

from scorestream.cli.output import csv_cell


@pytest.mark.parametrize("text", ["-", "-1.5", "+30 days", "-- None --", "-10-0", "-5 to 0", "+5%", "a=b"])
def test_a_label_is_written_as_it_is(text):
    assert csv_cell(text) == text


@pytest.mark.parametrize("text", ["=1", "@SUM(A1)", "+A1", "-2+3", "-1*A1", "- SUM(A1)", "-1-cmd|'/c x'!A0", "\t=1"])
def test_a_formula_is_made_text(text):
    assert csv_cell(text) == f"'{text}"
