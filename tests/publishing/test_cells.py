import random

import orjson
import polars as pl
import pytest

from scorestream.engine.plan import PERIOD
from scorestream.engine.totals import COUNT, VALUE
from scorestream.pipeline.materialize import cells

ELEMENTS = [None, "a", 'q"', "tab\t", "line,\nbreak", "é\\", "}}]", "\0", *map(str, range(8))]
VALUES = [None, 0.0, -0.0, 1.0, 0.1, -2.5, 1e15, 1e22, 1e-9, 123456789012345.0]


@pytest.mark.parametrize("part_bytes", [40, 500_000])
@pytest.mark.parametrize("names", [[], ["x"], ["x", "y"]])
def test_any_scores_come_back_and_equal_scores_give_equal_text(names, part_bytes, monkeypatch):
    monkeypatch.setattr(cells, "PART_BYTES", part_bytes)
    rng = random.Random(1)
    scores = {(rng.randrange(12), *(rng.choice(ELEMENTS) for _ in names)): rng.choice(VALUES) for _ in range(300)}
    schema = {PERIOD: pl.Int32, **dict.fromkeys(names, pl.String), VALUE: pl.Float64}
    frame = pl.DataFrame([(*cell, value) for cell, value in scores.items()], schema, orient="row")

    texts = cells.encode(frame, names)

    decoded = {
        (period, *(element or None for element in elements)): value
        for period, (text, _) in texts.items()
        for elements, value in cells.decode(text).items()
    }
    assert decoded == scores
    for period, (text, size) in texts.items():
        assert cells.encode(frame.filter(pl.col(PERIOD) == period).reverse(), names) == {period: (text, size)}
        assert [orjson.loads(part) for part in cells.parts(text)] == orjson.loads(text)
        assert all(len(part) < part_bytes + 80 for part in cells.parts(text))


def test_differences_tell_a_missing_cell_from_zero_and_from_no_value():
    assert cells.differences('[{"a":0,"b":null,"c":1}]', '[{"b":0,"c":1,"d":null}]') == [
        (("a",), 0.0, False),
        (("b",), None, 0.0),
        (("d",), False, None),
    ]


@pytest.mark.parametrize("size", [1, 500])
def test_differences_of_pairs_ignore_where_parts_end_and_come_back_from_the_store(size):
    inner = {f"{number:03}": number for number in range(size)}
    before = orjson.dumps([{"a": {"x": 1}}, {"a": {"y": 2}, "b": inner}]).decode()
    changes = cells.differences(before, '[{"a":{"x":1,"y":3}}]')
    assert changes == [(("a", "y"), 2, 3), *((("b", key), value, False) for key, value in inner.items())]
    assert repr(cells.unpack(cells.pack(changes))[:2]) == "[(('a', 'y'), 2.0, 3.0), (('b', '000'), 0.0, False)]"


def test_counts_are_neither_published_nor_audited():
    odd = 'x":"1 2",'
    frame = pl.DataFrame({PERIOD: 1, "e": [odd, "y", "z"], VALUE: [-2.5e-9, 4.0, None], COUNT: [2, 1, 0]})
    for scores, names in ((frame, ["e"]), (frame[:2], ["e"]), (frame[:1].drop("e"), [])):
        plain, counted, recounted = (
            cells.encode(scores.with_columns(pl.col(COUNT) * times), names, counted=times > 0)[1][0]
            for times in range(3)
        )
        assert [count for *_, count in cells.with_counts(counted)] == [2, 1, None][: len(scores)]
        assert (cells.parts(counted), cells.decode(counted)) == (cells.parts(plain), cells.decode(plain))
        assert cells.differences(plain, counted) == cells.differences(counted, recounted) == []
        assert cells.differences(cells.EMPTY, counted) == cells.differences(cells.EMPTY, plain)
