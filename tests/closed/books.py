"""A desk whose May gets closed, with ways to read it as each interface does."""

import sqlalchemy as sa

from scorestream.clock import MINUTE
from scorestream.pipeline.materialize.reported import reported_at
from scorestream.query.parsing import parse_period_query, parse_query
from scorestream.query.records.lists import record_lists
from scorestream.query.rows import rows
from scorestream.query.variants import varied
from tests.support.desk import Desk

DEFINITIONS = """
tables: {t: {key: id, updated_at: at, domain: site, fields: {cost: integer}}}
sources: {open: {table: t, where: state = 'open'}}
breakdowns: {caller: {value: caller}, size: {value: "cost * 10"}}
indicators:
  open: {source: open, breakdowns: [caller, size]}
  mean: {source: open, aggregate: average, value: cost}
  anns: {formula: "[[open > caller = ann]] / [[open]]"}
  staff: {manual: true}
"""
TICKETS = """
id,at,state,caller,site,cost,team
1,2024-05-29,open,ann,oslo,1,a
2,2024-05-30,open,zelda,lima,3,b
3,2024-06-01,open,ann,oslo,5,a
"""
LATE = """
id,at,state,caller,site,cost,team
1,2024-05-31,done,ann,oslo,1,a
4,2024-05-20,open,bob,rome,8,b
5,2024-05-31,open,bob,rome,4,b
"""
STORED = [
    {"indicator": "open"},
    {"indicator": "open", "by": ["caller"]},
    {"indicator": "open", "elements": ["caller=ann"], "domain": ["oslo"]},
    {"indicator": "open", "domain": ["rome"]},
    {"indicator": "mean", "series": "By month AVG"},
    {"indicator": "anns", "by": ["size"], "series": "7d running SUM"},
    {"indicator": "anns"},
]
UNSTORED = [
    {"indicator": "mean", "by": ["caller"]},
    {"indicator": "open", "elements": ["caller=ann", "caller=bob"]},
    {"indicator": "mean", "frequency": "monthly"},
]


class Books(Desk):
    def change(self, records=None, *edits):
        """A minute later, with each pair of `edits` replaced in the definitions."""
        self.now += MINUTE
        text = self.config.read_text()
        for old, new in zip(edits[::2], edits[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        self.define(text)
        self.collect(records)

    def read(self, indicator, first="2024-05", last="2024-05", frequency=None, current=False, then=None, **choices):
        """Tuples of the period, each element, the value, the status and the reason."""
        with self.reader.snapshot() as served:
            snapshot = reported_at(varied(served, indicator, frequency, current=current), then)
            found = rows(snapshot, parse_query(snapshot, indicator, first=first, last=last, **choices))
        return [(r.name, *(e.value for e in r.elements), r.value, r.status, r.reason) for r in found]

    def day(self, indicator, day="2024-05-31", **choices):
        return [row[1:] for row in self.read(indicator, day, day, **choices)]

    def all_of(self, questions):
        return [self.read(**question) for question in questions]

    def listed(self, indicator="open", day="2024-05-31", current=False, then=None):
        with self.reader.snapshot() as served:
            snapshot = reported_at(varied(served, indicator, current=current), then)
            return record_lists(snapshot, parse_period_query(snapshot, indicator, day))[0]

    def views(self):
        """May in the SQL views, which hold the reports that the topic is sent."""
        columns = {"indicator_scores": "", "breakdown_scores": ", breakdown, element"}
        with self.store.read() as connection:
            return {
                tuple(row)
                for view, more in columns.items()
                for row in connection.execute(
                    sa.text(
                        f"SELECT indicator, domain, period, value, status{more} FROM {view} WHERE period < '2024-06'"
                    )
                )
            }
