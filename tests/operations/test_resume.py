"""Errors from before a `resume` never count again, whichever stream serves the table later."""

import pytest

from scorestream.clock import MINUTE
from scorestream.pipeline.rebuild.adoption import adopt
from scorestream.pipeline.steps import catch_up
from scorestream.runtime.operations import recollect
from scorestream.runtime.operations.resume import resume
from scorestream.runtime.operations.status import status
from scorestream.settings import Settings
from scorestream.storage import generations, streams
from tests.jobs.conftest import DEFINITIONS, ticket
from tests.support.desk import Desk


@pytest.fixture
def desk(tmp_path):
    """It has two errors in this hour."""
    with Desk(tmp_path, DEFINITIONS.replace("ticket: {", "ticket: {topics: [tickets], ")) as made:
        made.collect([ticket("1"), ticket("2", size="big"), ticket("3", size="huge")])
        made.now += MINUTE
        assert recent_errors(made) == 2
        yield made


def recent_errors(desk):
    with desk.reader.snapshot() as snapshot:
        return status(snapshot, limits=False).tables[0].recent_errors


def stop_and_resume(desk, which):
    with desk.store.write() as connection:
        streams.update(connection, generations.active(connection)[which].streams["ticket"], stopped="too many errors")
    resume(desk.store, Settings(), "ticket", desk.clock)


def begin_replay(desk):
    return adopt(desk.store, desk.definitions, desk.clock, replay=True, again=["ticket"])


def end_replay(desk, generation):
    with desk.store.write() as connection:
        streams.advance_watermark(connection, generation.streams["ticket"], desk.now)
    catch_up(desk.store, desk.clock)
    with desk.store.read() as connection:
        assert generations.served(connection).id == generation.id


def test_a_resume_outlasts_a_later_recollection(desk):
    stop_and_resume(desk, 0)
    end_replay(desk, begin_replay(desk))
    assert recent_errors(desk) == 0


def test_a_resume_during_a_recollection_outlasts_its_swap(desk):
    replay = begin_replay(desk)
    stop_and_resume(desk, 0)
    end_replay(desk, replay)
    assert recent_errors(desk) == 0


def test_resuming_a_recollection_outlasts_its_cancelling(desk):
    begin_replay(desk)
    stop_and_resume(desk, 1)
    recollect.cancel(desk.store, desk.clock)
    assert recent_errors(desk) == 0
