"""Changes of one instant without a sequence, which only their unkept fields tell apart from copies."""

import pytest

from tests.support.desk import Desk

DEFINITIONS = """
    tables: {ticket: {key: id, updated_at: at}}
    sources: {moves: {table: ticket, changes_of: state}}
    indicators: {moves: {source: moves, aggregate: count}}
"""
THERE_AND_BACK = [
    {"id": 1, "at": "2024-03-01 10:00", "state": state, "note": note}
    for state, note in (("open", "first"), ("held", "second"), ("open", "third"))
]


def test_a_change_there_and_back_counts_once_each_way_however_often_it_is_sent(tmp_path):
    with Desk(tmp_path, DEFINITIONS) as desk:
        desk.collect(THERE_AND_BACK * 2)
        assert desk.values("moves", "2024-03-01") == [3]


def test_an_export_of_the_same_changes_adds_no_event(tmp_path):
    lines = (",".join(map(str, change.values())) for change in THERE_AND_BACK)
    with Desk(tmp_path, DEFINITIONS) as desk:
        desk.collect(THERE_AND_BACK)
        desk.collect("\n".join(["id,at,state,note", *lines]))
        assert desk.values("moves", "2024-03-01") == [3]


def test_the_last_of_a_tie_counts_even_where_it_repeats_an_earlier_row(tmp_path):
    with Desk(tmp_path, DEFINITIONS) as desk:
        desk.collect([change | {"note": ""} for change in THERE_AND_BACK])
        assert desk.values("moves", "2024-03-01") == [3]


@pytest.mark.parametrize(("sequence", "events"), [(0, 2), (1, 2), (None, 4)])
def test_a_sequence_of_zero_is_one_like_any_other(tmp_path, sequence, events):
    changes = [*THERE_AND_BACK, THERE_AND_BACK[1] | {"note": "fourth"}]
    with Desk(tmp_path, DEFINITIONS.replace("updated_at: at", "updated_at: at, sequence: n")) as desk:
        desk.collect([change | {"n": sequence} for change in changes])
        assert desk.values("moves", "2024-03-01") == [events]
