"""A rebuild that has caught up stays ready for the swap while changes keep coming."""

import polars as pl

from scorestream.engine.versions import SEGMENT
from scorestream.pipeline.rebuild.adoption import adopt, is_built
from scorestream.pipeline.score import Scorer
from scorestream.storage import builds, segments
from tests.support.desk import Desk

DEFINITIONS = """
tables: {ticket: {key: id, updated_at: at}}
sources: {some: {table: ticket, where: state = 'open'}}
indicators: {some: {source: some}}
"""


def test_it_is_as_far_as_the_served_builds_after_every_commit(tmp_path, monkeypatch):
    with Desk(tmp_path, DEFINITIONS) as desk:
        desk.collect("id,at,state\n1,2024-05-30,open\n")
        desk.define(DEFINITIONS.replace("'open'", "'closed'"))
        building = adopt(desk.store, desk.definitions, desk.clock, replay=False)
        (scorer := Scorer(desk.store, desk.clock)).step()
        with desk.store.write() as connection:
            again = pl.concat(segments.read(connection, building.streams["ticket"])).drop(SEGMENT)
            segments.add(connection, building.streams["ticket"], segments.by_shard(again))
        ready, advance = [], builds.advance

        def watched(connection, *given):
            moved = advance(connection, *given)
            ready.append(is_built(connection, building, desk.now))
            return moved

        monkeypatch.setattr(builds, "advance", watched)
        scorer.step()
        assert ready == [True, True]
