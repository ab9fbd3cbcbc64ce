"""Each operation gives what Polars' own does, for a small frame as for a large one."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from scorestream.engine import columns

FRAME = pl.DataFrame({"n": [3, None, 1], "text": ["a", "b", None], "tags": [["x"], None, []]}).with_columns(
    coded=pl.col("text").cast(pl.Categorical), constant=pl.lit(None, pl.Int128)
)


@pytest.fixture(autouse=True, params=[0, 100], ids=["large", "small"])
def _either_size(request, monkeypatch):
    monkeypatch.setattr(columns, "_FEW_ROWS", request.param)


@pytest.mark.parametrize("kept", [[True, None, False], [True] * 3, [None] * 3, [True, True, None]])
def test_where(kept):
    kept = pl.Series(kept, dtype=pl.Boolean)
    assert_frame_equal(columns.where(FRAME, kept), FRAME.filter(kept))


@pytest.mark.parametrize("rows", [[], [2, 0, 2]])
def test_gathered(rows):
    rows = pl.Series(rows, dtype=pl.UInt32)
    assert_frame_equal(columns.gathered(FRAME, rows), FRAME[rows])


def test_selected_and_extended():
    wanted = [pl.col("n") + 1, pl.lit(7).alias("seven")]
    assert_frame_equal(columns.selected(FRAME, wanted), FRAME.select(wanted))
    assert_frame_equal(columns.extended(FRAME, wanted), FRAME.with_columns(wanted))


def test_concatenated_leaves_its_parts_as_they_were():
    parts = [FRAME, FRAME.clear(), FRAME.tail(1)]
    assert_frame_equal(columns.concatenated(parts), pl.concat(parts))
    assert [len(part) for part in parts] == [3, 0, 1]


def test_repeated():
    assert_frame_equal(pl.DataFrame([columns.repeated(one.name, None, one.dtype, 2) for one in FRAME]), FRAME.clear(2))
