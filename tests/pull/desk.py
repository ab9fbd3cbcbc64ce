"""A store that pulls the mock's incidents, and a workload that keeps changing them."""

from contextlib import closing
from datetime import UTC, datetime

import polars as pl

from scorestream.clock import SECOND, system_clock, to_instant
from scorestream.engine.history import UNTIL, history
from scorestream.engine.projection import Projection
from scorestream.engine.versions import AT, KEY
from scorestream.features.pull.polling import Wishes
from scorestream.features.pull.puller import Puller
from scorestream.model.definitions.load import load
from scorestream.model.expressions.tree import Field
from scorestream.pipeline.rebuild.adoption import adopt
from scorestream.pipeline.steps import catch_up
from scorestream.query.parsing import parse_query
from scorestream.query.rows import rows
from scorestream.query.snapshot import Reader
from scorestream.settings import Settings
from tests.pull.instance import stamp

MARCH = to_instant(datetime(2026, 3, 1, 12, tzinfo=UTC))


def write_definitions(path, pull="", table="", fields="state, group"):
    path.write_text(f"""
tables:
  ticket:
    pull: {{table: incident, page_size: 5, {pull}}}
    key: sys_id
    updated_at: sys_updated_on
    created_at: sys_created_on
    keep: [{fields}]
    {table}
sources:
  open: {{table: ticket, where: state = 'open'}}
indicators:
  open: {{source: open}}
""")
    return load(path)


class Desk:
    def __init__(self, instance, store, path):
        self.instance, self.store, self.path, self.waits, self.clock = instance, store, path, [], instance.clock

    def define(self, **settings):
        self.definitions = write_definitions(self.path, **settings)
        if adopt(self.store, self.definitions, self.clock, replay=False).state != "served":
            catch_up(self.store, self.clock)
        return self

    def puller(self):
        return closing(Puller(Settings(), self.store, self.clock, self.wait, has_broker=False))

    def wait(self, seconds):
        self.waits += [seconds] if seconds else []

    def pull(self, after=0, **wishes):
        self.instance.now += after
        with self.puller() as puller:
            return puller.poll(self.definitions, "ticket", Wishes(**wishes))

    def scores(self):
        catch_up(self.store, self.clock)
        with Reader(self.store, self.clock).snapshot() as snapshot:
            found = rows(snapshot, parse_query(snapshot, "open", first="2026-03-01"))
        return [(row.value, row.status) for row in found]

    def history(self, key, *fields):
        own = versions_in(self.store).filter(pl.col(KEY) == key)
        return [(stamp(at)[5:16], *values) for at, *values in own.select(AT, *fields).rows()]

    def agrees(self):
        assert held_by(self.store) == held_upstream(self.instance)


def versions_in(store):
    with Reader(store, system_clock).snapshot() as snapshot:
        fields = (Field(*column) for column in snapshot.streams["ticket"].columns.items())
        projection = Projection.of(snapshot.definitions, "ticket", fields)
        portions = [projection.select(portion.own) for portion in snapshot.current_versions(projection)]
    return history(pl.concat(portions, how="diagonal"), distinct=True)


def held_by(store):
    return sorted(versions_in(store).filter(pl.col(UNTIL).is_null()).select(KEY, "state", "group").rows())


def held_upstream(instance):
    return sorted((key, row["state"], row["group"] or None) for key, row in instance.visible().items())


class Workload:
    """With `traceless`, also the changes that only a full comparison can find."""

    def __init__(self, instance, chance, late, traceless):
        self.instance, self.chance, self.late, self.gone = instance, chance, late, []
        self.kinds = ["insert"] * 3 + ["update"] * 8 + ["delete"]
        self.kinds += ["silent", "archive", "restore", "restore", "hide", "show"] * traceless

    def change(self):
        instance, chance = self.instance, self.chance
        kind, late = chance.choice(self.kinds), chance.choice([0, chance.randrange(self.late) * SECOND])
        key = chance.choice(list(instance.rows)) if len(instance.rows) > 5 else instance.insert()
        fields = {"state": chance.choice(["open", "closed"]), "group": chance.choice(["", "desk", "network"])}
        if kind == "insert":
            instance.insert(late, sys_class_name=chance.choice(["incident", "u_outage"]), **fields)
        elif kind == "update":
            instance.update(key, late, **fields)
        elif kind == "silent":
            instance.rows[key].update(fields)
        elif kind in ("delete", "archive"):
            self.gone.append(instance.delete(key, logged=kind == "delete"))
        elif kind == "restore" and self.gone:
            instance.rows[row["sys_id"]] = (row := self.gone.pop())
        elif kind == "hide":
            instance.hidden.add(key)
        elif kind == "show" and instance.hidden:
            instance.hidden.remove(min(instance.hidden))
