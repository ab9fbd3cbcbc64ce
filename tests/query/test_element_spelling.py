from scorestream.features.targets.targets import standings
from scorestream.query.parsing import parse_query
from scorestream.query.rows import rows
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
            found = {words: rows(snapshot, parse_query(snapshot, "n", elements=[words]))[-1].value for words in COUNTS}
    assert found == COUNTS


TIMES = """
timezone: Europe/Amsterdam
tables:
  t: {key: id, updated_at: at, fields: {opened: datetime}}
  release: {key: day, updated_at: at, fields: {day: datetime}}
sources: {all: {table: t}}
breakdowns:
  month: {value: "date_trunc('month', opened)"}
  hour: {value: "date_trunc('hour', opened)"}
  listed: {value: "date_trunc('month', opened)", elements: ["2023-10-01", "2023-03-01"]}
  release: {value: "date_trunc('day', opened)", elements_from: {table: release, label: name}}
indicators: {n: {source: all, breakdowns: [month, hour, listed, release]}}
targets: {march: {indicator: n, value: 7, elements: {month: "2023-03-01"}}}
"""
OPENED = ["2023-02-28T23:30Z", "2023-10-29T00:30Z", "2023-10-29T01:10Z", "2023-10-29T01:20Z", "2023-11-05T12:00Z", None]
ELEMENTS = {
    "month": {"2023-03-01 00:00:00": 1, "2023-10-01 00:00:00": 3, "2023-11-01 00:00:00": 1, "Unmatched": 1},
    "hour": {
        "2023-03-01 00:00:00": 1,
        "2023-10-29 02:00:00": 1,
        "2023-10-29 02:00:00+01:00": 2,
        "2023-11-05 13:00:00": 1,
        "Unmatched": 1,
    },
    "listed": {"2023-10-01": 3, "2023-03-01": 1, "Unmatched": 2},
    "release": {"Autumn": 3, "Unmatched": 3},
}
SPELLINGS = {"month=2023-10-01": 3, "hour=2023-10-29T01:00Z": 2, "hour=2023-10-29T02:00+02:00": 1, "month=x": 0}


def test_a_time_is_an_element_in_the_definitions_zone(tmp_path):
    with Desk(tmp_path, TIMES) as desk:
        desk.collect([{"day": "2023-10-28T22:00Z", "at": "2024-05-01", "name": "Autumn"}], "release")
        desk.collect([{"id": number, "at": "2024-05-30", "opened": time} for number, time in enumerate(OPENED)])
        with desk.reader.snapshot() as snapshot:

            def read(**asked):
                return rows(snapshot, parse_query(snapshot, "n", first="2024-05-31", last="2024-05-31", **asked))

            for name, counts in ELEMENTS.items():
                assert [(row.elements[0].label, row.value) for row in read(by=[name])] == list(counts.items())
            filters = {f"{name}={label}": n for name, counts in ELEMENTS.items() for label, n in counts.items()}
            filters |= SPELLINGS | {"listed=2023-10-01 00:00": 3}
            assert {words: read(elements=[words])[0].value for words in filters} == filters
            assert [(one.value, one.target) for one in standings(snapshot)] == [(1, 7)]
