import gc
import weakref

import pytest

from scorestream.query.query import Query
from scorestream.query.scores import periods_of, scores

DEFINITIONS = """
    tables: {ticket: {key: id, updated_at: at}}
    sources: {all: {table: ticket}}
    breakdowns: {group: {value: grp}}
    indicators: {tickets: {source: all, breakdowns: [group]}}
"""


@pytest.fixture
def _no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("_no_collector")
def test_what_a_snapshot_worked_out_goes_with_it(desk_of):
    """Our processes seldom collect cycles, and each snapshot may hold many megabytes."""
    desk = desk_of(DEFINITIONS, [{"id": 1, "at": "2024-03-01", "grp": "desk"}])
    today = periods_of(desk.definitions, "tickets").holding(desk.now)
    with desk.reader.snapshot() as snapshot:
        assert len(scores(snapshot, Query("tickets", range(today, today + 1), ("group",)))) == 1
    left = weakref.ref(snapshot)
    del snapshot
    assert left() is None
