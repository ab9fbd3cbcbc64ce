import io
import sys

import pytest

from scorestream.cli.main import main
from scorestream.spreadsheets import csv_cell
from tests.support.desk import Desk


@pytest.mark.parametrize("text", ["-", "-1.5", "+30 days", "-- None --", "-10-0", "-5 to 0", "+5%", "a=b"])
def test_a_label_is_written_as_it_is(text):
    assert csv_cell(text) == text


@pytest.mark.parametrize("text", ["=1", "@SUM(A1)", "+A1", "-2+3", "-1*A1", "- SUM(A1)", "-1-cmd|'/c x'!A0", "\t=1"])
def test_a_formula_is_made_text(text):
    assert csv_cell(text) == f"'{text}"


def test_results_are_utf8_whatever_the_locale(tmp_path, monkeypatch):
    definitions = """
    tables: {ticket: {key: id, updated_at: at}}
    sources: {all: {table: ticket}}
    breakdowns: {site: {value: site}}
    indicators: {all: {source: all, breakdowns: [site]}}
    """
    with Desk(tmp_path, definitions) as desk:
        desk.collect([{"id": 1, "at": "2024-03-01", "site": "Köln"}])
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True))
    with pytest.raises(SystemExit):
        main(["scores", "all", "--by", "site", "--to", "2024-03-01", "--format", "csv", "--config", str(desk.config)])
    assert "2024-03-01,Köln,1,final".encode() in sys.stdout.buffer.getvalue()
