"""An indicator whose scores cannot be had holds up only its own reports."""

import pytest

from scorestream.clock import MINUTE
from scorestream.pipeline.materialize import drafts
from scorestream.pipeline.materialize.materializer import Materializer, materialize
from scorestream.pipeline.score import Scorer
from scorestream.query.query import TooLarge
from scorestream.storage import reports
from tests.support.desk import Desk
from tests.support.oracle_trial import Feed

DEFINITIONS = """
tables: {ticket: {key: id, updated_at: at}}
sources: {all: {table: ticket}}
indicators: {good: {source: all}, bad: {source: all}}
"""


def test_it_is_left_as_it_was_and_made_up_for_later(tmp_path, monkeypatch, caplog):
    def failing(snapshot, query, scores=drafts.score_frame):
        if query.indicator == "bad":
            raise TooLarge("too many rows")
        return scores(snapshot, query)

    def step():
        desk.now += MINUTE
        materializer.step()
        with desk.store.read() as connection:
            return {one.indicator: one.cells for one in reports.since(connection, 0) if one.period == "2024-05-30"}

    with Desk(tmp_path, DEFINITIONS) as desk:
        desk.collect([{"id": 1, "at": "2024-05-29"}])
        materializer, feed = Materializer(desk.reader), Feed(desk)
        before = step()
        feed.offer("ticket", [(0, 0, None, b'{"id": 2, "at": "2024-05-29"}', desk.now)])
        Scorer(desk.store, desk.clock).step()
        with monkeypatch.context() as patch:
            patch.setattr(drafts, "score_frame", failing)
            during = [step() for _ in range(3)][-1]
            with pytest.raises(TooLarge):
                materialize(desk.reader)
        assert during["bad"] == before["bad"] != during["good"]
        assert caplog.messages.count("Indicator 'bad' is not being reported: too many rows") == 1
        assert step() == {"good": during["good"], "bad": during["good"]}
