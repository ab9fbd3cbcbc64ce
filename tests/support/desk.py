"""A store with definitions and a clock of its own, for tests that collect a few records and read scores."""

from datetime import UTC, date, datetime
from itertools import count
from textwrap import dedent

import orjson

from scorestream.clock import to_instant
from scorestream.engine.totals import VALUE
from scorestream.model.definitions.load import load
from scorestream.query.query import STATUS, Query
from scorestream.query.scores import periods_of, scores, window_of
from scorestream.query.snapshot import Reader
from scorestream.runtime.operations.load import LoadFailed, load_files
from scorestream.storage.database import Store


def instant(text):
    """An ISO date or time, in UTC unless it has an offset."""
    moment = datetime.fromisoformat(text)
    return to_instant(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


class Desk:
    def __init__(self, folder, definitions, url=None, now="2024-06-01"):
        self.folder, self.now = folder, instant(now)
        self.config = folder / "scorestream.yaml"
        self.url = url or f"sqlite:///{folder}/scorestream.db"
        self.env = {"SCORESTREAM_CONFIG": str(self.config), "SCORESTREAM_STORE": self.url}
        self.store = Store(self.url)
        self.reader = Reader(self.store, self.clock)
        self._files = count(1)
        self.define(definitions)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.store.close()

    def clock(self):
        return self.now

    def define(self, definitions):
        """They reach the store with the next `load_files`."""
        self.config.write_text(dedent(definitions))
        self.definitions = load(self.config)

    def file(self, records):
        """CSV for a text, JSON Lines for a list."""
        if isinstance(records, str):
            path = self.folder / f"{next(self._files)}.csv"
            path.write_text(dedent(records).lstrip())
        else:
            path = self.folder / f"{next(self._files)}.jsonl"
            path.write_bytes(b"\n".join(map(orjson.dumps, records)))
        return path

    def collect(self, records=None, table=None):
        """Without records, it only takes up the definitions. That most records are rejected raises nothing."""
        files = [] if records is None else [(self.file(records), table or next(iter(self.definitions.tables)))]
        try:
            return load_files(self.store, self.definitions, files, self.clock, revert=True)
        except LoadFailed as failure:
            if any(result.stopped for result in failure.results):
                raise
            return failure.results

    def rows(self, indicator, first, last=None, by=(), **more):
        """Tuples of the period's name, each element, the value and the status. `more` goes to the Query."""
        with self.reader.snapshot() as snapshot:
            days = date.fromisoformat(first), date.fromisoformat(last or first)
            window = window_of(snapshot, indicator, *days, more.get("series"))
            query = Query(indicator, window, tuple(by), **more)
            answer = scores(snapshot, query).sort(query.cell).select(*query.cell, VALUE, STATUS)
            periods = periods_of(snapshot.definitions, indicator, query.series)
        return [(periods.name(period), *rest) for period, *rest in answer.rows()]

    def values(self, indicator, first, last=None, **more):
        return [value for *_, value, _ in self.rows(indicator, first, last, **more)]
