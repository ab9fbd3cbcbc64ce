"""The same records give the same scores, whatever file they come in."""

import json
import os
import subprocess
import sys

import polars as pl
import pytest

DEFINITIONS = """
tables:
  order: {topics: [orders], envelope: %s, key: id, updated_at: updated_at, fields: {cost: decimal, paid: boolean}}
sources: {paid: {table: order, where: paid = TRUE}}
indicators: {cost: {source: paid, aggregate: sum, value: cost}}
"""
CLEAN = """\
id,updated_at,cost,paid
1,2024-03-01 08:00:00,1234.5,true
2,2024-03-01 09:00:00,3.125,true
1,2024-03-02 08:00:00,1234.5,false
"""
SAVED = """\
\ufeffOrders;;;\r
;;;\r
ID;Updated At;Cost;Paid\r
1;1 Mar 2024 08:00;1.234,5;TRUE\r
\r
2;1 Mar 2024 09:00;3,125;TRUE\r
1;2 Mar 2024 08:00;1.234,5;FALSE\r
"""
EXPECTED = "period,value,status\n2024-03-01,1237.625,final\n2024-03-02,3.125,final\n"


def unload(frame):
    records = ("".join(f"<{name}>{cell}</{name}>" for name, cell in row.items()) for row in frame.to_dicts())
    return "<unload>" + "".join(f"<order>{record}</order>" for record in records) + "</unload>"


WRITERS = {
    "saved.csv": lambda frame, path: path.write_bytes(SAVED.encode()),
    "a.tsv": lambda frame, path: frame.write_csv(path, separator="\t"),
    "a.xlsx": lambda frame, path: frame.write_excel(path),
    "a.parquet": lambda frame, path: frame.write_parquet(path),
    "a.jsonl": lambda frame, path: frame.write_ndjson(path),
    "a.json": lambda frame, path: path.write_text(json.dumps({"result": frame.to_dicts()}, default=str, indent=1)),
    "a.xml": lambda frame, path: path.write_text(unload(frame)),
}


def scores(cli, env):
    return cli("scores", "cost", "--from", "2024-03-01", "--to", "2024-03-02", "--format", "csv", env=env).stdout


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_collects_to_the_same_scores(cli, save, tmp_path, name):
    env = {"SCORESTREAM_CONFIG": save(DEFINITIONS % "plain", "scorestream.yaml")}
    WRITERS[name](pl.read_csv(CLEAN.encode(), try_parse_dates=True), tmp_path / name)
    assert cli("collect", tmp_path / name, env=env).code == 0
    assert scores(cli, env) == EXPECTED


def test_a_ragged_row_is_a_dead_letter_and_the_rest_is_scored(cli, save):
    env = {"SCORESTREAM_CONFIG": save(DEFINITIONS % "plain", "scorestream.yaml")}
    path = save(CLEAN.replace("\n2,", "\n3,2024-03-01 08:00:00,1,5,true\n2,") + "Exported on Monday\n")
    result = cli("collect", path, env=env)
    assert (result.code, scores(cli, env)) == (0, EXPECTED)
    assert "2 rejected as 'row does not fit the header', first in line 3" in result.stderr


def test_a_column_that_a_file_lacks_is_empty_and_reported(cli, save):
    env = {"SCORESTREAM_CONFIG": save(DEFINITIONS % "plain", "scorestream.yaml")}
    result = cli("collect", save(CLEAN), save("id,updated_at,paid\n3,2024-03-01,true\n", "free.csv"), env=env)
    assert (result.code, scores(cli, env)) == (0, EXPECTED)
    assert "free.csv has no column for cost" in result.stderr


def test_a_spreadsheet_scores_alike_through_the_topic_of_any_envelope(cli, save, kafka_settings):
    definitions = (DEFINITIONS % "maxwell").replace("orders", f"{kafka_settings.name}-orders")
    env = {
        "SCORESTREAM_CONFIG": save(definitions, "scorestream.yaml"),
        "SCORESTREAM_BROKERS": kafka_settings.brokers,
        "SCORESTREAM_NAME": kafka_settings.name,
        "SCORESTREAM_HTTP": "127.0.0.1:0",
    }
    assert cli("produce", save(SAVED), env=env).code == 0
    subprocess.run(
        [sys.executable, "-m", "scorestream", "run", "--until-caught-up"],
        env=os.environ | {k: str(v) for k, v in env.items()},
        check=True,
    )
    assert scores(cli, env) == EXPECTED
