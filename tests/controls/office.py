"""A small service desk with controls."""

import csv

import pytest
import yaml

from scorestream.features.controls.lists import listed
from scorestream.features.controls.planning import begin_run
from scorestream.features.controls.queues import work_through
from tests.support.desk import Desk

TABLES = """
tables:
  incident:
    key: id
    updated_at: at
    archive: false
    fields: {in_sla: boolean, cost: decimal, due: datetime}
    references: {team: {table: team, field: team_id}}
  team: {key: id, updated_at: at}
sources:
  all: {table: incident}
breakdowns:
  team: {value: team_id}
indicators:
  incidents: {source: all, aggregate: count, breakdowns: [team]}
  cost: {source: all, aggregate: average, value: cost, breakdowns: [team]}
"""
TEAMS = """
id,at,name,lead
a,2024-01-01,Apps,ann@example.com
b,2024-01-01,Billing,
c,2024-01-01,Cloud,cy@example.com
"""
INCIDENTS = """
id,at,team_id,priority,in_sla,cost,due
1,2024-05-01,a,1,true,10.50,2024-05-31 23:00:00
2,2024-05-01,a,2,true,20,2024-06-01 01:00:00
3,2024-05-01,a,2,true,30,
4,2024-05-01,a,2,true,100,
5,2024-05-01,a,2,false,0,
6,2024-05-01,b,2,true,5,
7,2024-05-01,b,2,,5,
"""
PER_TEAM = {"records": {"table": "team", "title": "name", "owner": "lead"}}
CRITICAL = {"table": "incident", "entity": "team_id", "where": "priority = '1'", "at_target": "fail"}
IN_SLA = {
    "table": "incident",
    "entity": "team_id",
    "percentage": {"where": "in_sla"},
    "target": 80,
    "at_target": "pass",
}


def definitions(templates, items=None, more=None, topic=None, **settings):
    items = items or {"teams": {**PER_TEAM, "templates": list(templates)}}
    controls = {"templates": templates, "items": items, **settings}
    tables = TABLES.replace("    key: id", f"    topics: [{topic}]\n    key: id") if topic else TABLES
    return tables + yaml.safe_dump({"controls": controls, **(more or {})})


class Office(Desk):
    def __init__(self, folder, url, *arguments, **settings):
        super().__init__(folder, definitions(*arguments, **settings), url)
        self.collect(TEAMS, "team")
        self.collect(INCIDENTS, "incident")

    def collect(self, records=None, table=None):
        """CSV may leave columns out."""
        return super().collect(
            list(csv.DictReader(records.strip().split("\n"))) if isinstance(records, str) else records, table
        )

    def run(self, cause="demand", **more):
        begun = begin_run(self.reader, cause, queued=False, **more)
        work_through(self.reader, begun.run.id, begun)
        return begun.run.id

    def list(self, subject, *columns, **equal):
        with self.store.read() as connection:
            rows = listed(connection, subject, equal).dicts()
        return [tuple(row[name] for name in columns) if len(columns) > 1 else row[columns[0]] for row in rows]


on_both = pytest.mark.parametrize("url", ["sqlite", "postgresql"], indirect=True)
