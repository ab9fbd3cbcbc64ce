import csv
import io
import json
import sqlite3
from contextlib import closing

import pytest

from scorestream.storage import frames
from tests.support.cli import run_cli

REST = """
sources: {all: {table: t}}
indicators:
  n: {source: all}
  cost: {source: all, aggregate: sum, value: %s}
"""


class Folder:
    """A folder with definitions, files and a store, used through the command."""

    def __init__(self, path):
        self.path = path
        self.define()

    def define(self, table="key: id, updated_at: at, fields: {cost: decimal}", value="cost", more=""):
        (self.path / "scorestream.yaml").write_text(f"tables: {{t: {{{table}}}}}" + REST % value + more)

    def run(self, *arguments, code=0):
        result = run_cli(*arguments)
        assert result.code == code, result.stderr
        return result

    def collect(self, text, *flags, name="rows.csv", code=0):
        (self.path / name).write_text(text.replace(" | ", "\n") + "\n")
        return self.run("collect", name, *flags, code=code)

    def scores(self, indicator, first="2026-03-01", last="2026-03-01"):
        printed = self.run("scores", indicator, "--from", first, "--to", last, "--format", "csv").stdout
        return [row[1] for row in list(csv.reader(io.StringIO(printed)))[1:]]

    def versions(self):
        return json.loads(self.run("status", "--format", "json").stdout)["tables"][0]["versions"]

    def blocks(self):
        with closing(sqlite3.connect(self.path / "scorestream.db")) as connection:
            return [data for (data,) in connection.execute("SELECT data FROM archive ORDER BY number")]

    def archived(self):
        return repr([frames.unpack(data).rows() for data in self.blocks()])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Folder(tmp_path)
