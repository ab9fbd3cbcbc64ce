"""A replay and the served stream's intake archive the same partition side by side."""

import orjson
import pytest

from scorestream.pipeline.ingest.archiving import Archiver
from scorestream.pipeline.rebuild.adoption import adopt
from scorestream.storage import archive
from tests.support.desk import Desk
from tests.support.oracle_trial import Feed

DEFINITIONS = """
tables: {t: {key: id}}
sources: {all: {table: t}}
indicators: {n: {source: all}}
"""


@pytest.mark.parametrize(("before", "attempts"), [(3, 1), (1, 2)])
def test_a_batch_is_prepared_again_only_if_its_own_offsets_were_archived(tmp_path, monkeypatch, before, attempts):
    with Desk(tmp_path, DEFINITIONS) as desk:
        messages = [(0, offset, None, orjson.dumps({"id": offset}), desk.now) for offset in range(5)]
        served = Feed(desk)
        served.offer("t", messages[:before])
        adopt(desk.store, desk.definitions, desk.clock, replay=False, again=["t"])
        replay, additions, prepared = Feed(desk), Archiver.additions, []

        def overtaken(archiver, batch, *more, **named):
            found = additions(archiver, batch, *more, **named)
            if len(batch.offsets) == 3:
                prepared.append(found)
                if len(prepared) == 1:
                    served.offer("t", messages[before:])
            return found

        monkeypatch.setattr(Archiver, "additions", overtaken)
        replay.offer("t", messages[:3])
        assert len(prepared) == attempts
        with desk.store.read() as connection:
            (form,) = archive.forms_of(connection, "t")
            assert list(archive.spans_of(connection, form.id).values()) == [[range(5)]]
            assert sum(block.rows for block in archive.blocks_of(connection, [form.id])) == 5
