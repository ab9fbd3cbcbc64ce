from scorestream.analytics.asking import ask
from scorestream.analytics.rows import rows
from tests.support.desk import Desk

DEFINITIONS = """
tables: {t: {key: id, updated_at: at, fields: {d: decimal, i: integer, b: boolean}}}
sources: {all: {table: t}}
breakdowns: {d: {value: d}, i: {value: i}, b: {value: b}, code: {value: code}}
indicators: {n: {source: all, breakdowns: [d, i, b, code]}}
"""
COUNTS = {"d=1.50": 1, "i=010": 1, "i=10": 1, "b=True": 1, "code=010": 1, "code=10": 0, "i=10.4": 0, "i=x": 0, "i=": 0}


def test_an_element_is_read_as_its_breakdowns_type(tmp_path):
    with Desk(tmp_path, DEFINITIONS) as desk:
        desk.collect([{"id": 1, "at": "2024-05-30 10:00:00", "d": 1.5, "i": 10, "b": True, "code": "010"}])
        with desk.reader.snapshot() as snapshot:
            found = {words: rows(snapshot, ask(snapshot, "n", elements=[words]))[-1].value for words in COUNTS}
    assert found == COUNTS
