"""A report's scores as text, which both the topic's messages and the SQL views take as it is.

The text is a JSON array of parts, one a line. A total's part is its value. With one breakdown a part maps elements to
values, and with two it maps elements to such maps. Unmatched is the empty text. Equal scores give equal text.
An average is stored with its count, as a string such as "2.5 4". Only the views and exports show the count.

`encode` works by index: on the benchmark's 3.75 million cells it takes 0.4 s of CPU, Polars 2.2 s and orjson 2.7 s.
"""

import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Literal

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray

from scorestream.engine.columns import selected
from scorestream.engine.numbering import Numbers, begins, codes_of, rows_at, sorting
from scorestream.engine.plan import PERIOD
from scorestream.engine.totals import COUNT, VALUE

EMPTY = "[]"
PART_BYTES = 500_000  # with the longest cell on top, this stays under the megabyte that Kafka takes by default

_WORTH_COMPRESSING = 1_000  # bytes
_AS_NUMBER = pl.col(VALUE).str.strip_suffix(".0").fill_null("null")
_HAS_COUNT = pl.col(COUNT).is_not_null() & (pl.col(VALUE) != "null")
_COUNTED = pl.when(_HAS_COUNT).then(pl.format('"{} {}"', VALUE, COUNT)).otherwise(VALUE)
# It begins with the quote, for which the search can skip ahead.
_WITH_COUNT = re.compile(r'"(?:(?<=":")|(?<=^"))([-+.0-9eE]+) [0-9]+"(?=[,}]|$)')

_Ranks = NDArray[np.uint32]
Elements = tuple[str, ...]
Cell = tuple[Any, ...]  # one or two elements, then the value
Score = float | None | Literal[False]  # False where the cell does not exist
Change = tuple[Elements, Score, Score]  # before and after; a rebuild makes too many to give each a class


def encode(scores: pl.DataFrame, dimensions: Sequence[str], counted: bool = False) -> dict[int, tuple[str, int]]:
    """By period, the text and the number of its scores. If `counted`, each value has its COUNT, where there is one."""
    if scores.is_empty():
        return {}
    numbers = _numbers(scores[VALUE])
    if counted:
        numbers = selected(pl.DataFrame({VALUE: numbers, COUNT: scores[COUNT]}), [_COUNTED]).to_series()
    if not dimensions:
        return {at: (f"[{value}]", 1) for at, value in zip(scores[PERIOD].to_list(), numbers.to_list(), strict=True)}
    ranks, keys = zip(*(_ranked(scores[name]) for name in dimensions), strict=True)
    periods = scores[PERIOD].to_numpy()
    sort_key = (periods - periods.min()).astype(np.int64)
    for rank, known in zip(ranks, keys, strict=True):
        sort_key *= len(known)
        sort_key += rank
    order, _ = sorting(sort_key)
    periods = periods[order]
    firsts = np.flatnonzero(begins(periods))
    sizes = np.diff(firsts, append=len(order))
    texts = _joined([rank[order] for rank in ranks], keys, order, numbers, firsts, sizes)
    return dict(zip(periods[firsts].tolist(), zip(texts, sizes.tolist(), strict=True), strict=True))


def parts(text: str) -> list[str]:
    """As they are published, without counts."""
    if text == EMPTY:
        return []
    found = text[1:-1].split(",\n") if "\n" in text else [text[1:-1]]  # the test is much faster than a vain split
    # Any value but null tells whether there are counts.
    if text.rstrip("]}").endswith(('"', "null")):
        return ["".join(_WITH_COUNT.split(part)) for part in found]
    return found


def decode(text: str) -> dict[Elements, float | None]:
    return {elements: value for elements, value, _ in with_counts(text)}


def with_counts(text: str) -> Iterator[tuple[Elements, float | None, int | None]]:
    return ((elements, *split(held)) for part in orjson.loads(text) for elements, held in _flattened(part, ()))


def split(held: float | str | None) -> tuple[float | None, int | None]:
    """A cell's value and count."""
    if isinstance(held, str):
        value, _, count = held.partition(" ")
        return float(value), int(count)
    return None if held is None else float(held), None


def flat(text: str) -> set[Cell]:
    """The cells of a breakdown or a pair, each with its value as `split` takes it."""
    whole = _merged(text) or {}
    if isinstance(next(iter(whole.values()), None), dict):
        return {(element, *cell) for element, below in whole.items() for cell in below.items()}
    return set(whole.items())


def unflattened(held: Iterable[Cell]) -> str:
    """As a single part, in no particular order."""
    whole: dict[str, Any] = {}
    for *above, element, value in held:
        (whole.setdefault(above[0], {}) if above else whole)[element] = value
    return orjson.dumps([whole]).decode()


def differences(before: str, after: str) -> list[Change]:
    """In the order of their elements."""
    if before == after:
        return []
    old, new = _merged(before), _merged(after)
    nested = isinstance(old, dict) or isinstance(new, dict)
    changes: list[Change] = _differing(old or {}, new or {}, ()) if nested else [((), old, new)]
    if str in map(type, chain.from_iterable(changes)):  # some values have counts
        values = ((elements, _score(old), _score(new)) for elements, old, new in changes)
        return [(elements, old, new) for elements, old, new in values if old != new or type(old) is not type(new)]
    return changes


def pack(changes: Sequence[Change]) -> bytes:
    data = orjson.dumps(changes)
    return zlib.compress(data, 1) if len(data) > _WORTH_COMPRESSING else data


def unpack(data: bytes) -> list[Change]:
    changes = orjson.loads(as_json(data))
    return [(tuple(elements), _score(before), _score(after)) for elements, before, after in changes]


def as_json(packed: bytes) -> bytes:
    return packed if packed.startswith(b"[") else zlib.decompress(packed)


def _merged(text: str) -> Any:
    """The parts as one: a total or a map, or False if there are none."""
    whole, *rest = orjson.loads(text) or [False]
    for part in rest:
        for element, below in part.items():
            whole[element] = whole[element] | below if element in whole else below
    return whole


def _differing(old: dict[str, Any], new: dict[str, Any], above: Elements) -> list[Change]:
    # Most of a restated report is as it was, so only the elements that differ take more than one comparison.
    if not isinstance(next(iter((old or new).values())), dict):
        elements = sorted(dict(old.items() ^ new.items()))
        return [((*above, element), old.get(element, False), new.get(element, False)) for element in elements]
    elements = sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))
    return [one for key in elements for one in _differing(old.get(key, {}), new.get(key, {}), (*above, key))]


def _score(held: Score | str) -> Score:
    return False if held is False else split(held)[0]


def _flattened(part: Any, above: Elements) -> Iterator[tuple[Elements, float | str | None]]:
    if isinstance(part, dict):
        for element, below in part.items():
            yield from _flattened(below, (*above, element))
    else:
        yield above, part


def _ranked(elements: pl.Series) -> tuple[_Ranks, list[bytes]]:
    """Each element's rank among the distinct ones, and those as JSON keys."""
    codes = codes_of(elements)
    example = np.full(codes.max() + 1, -1)
    example[codes] = np.arange(len(codes))
    used = np.flatnonzero(example >= 0)
    known = [element or "" for element in elements[rows_at(example[used])].cast(pl.String).to_list()]
    order, ranks = sorted(range(len(known)), key=known.__getitem__), np.zeros(len(example), np.uint32)
    ranks[used[order]] = np.arange(len(used))
    return ranks[codes], [orjson.dumps(known[at]) + b":" for at in order]


def _numbers(values: pl.Series) -> pl.Series:
    floats = values.to_numpy()
    if np.abs(floats).max() < 1e15 and (floats == (whole := floats.astype(np.int64))).all():
        return pl.Series(whole).cast(pl.String)
    finite = pl.Series(np.where(np.isfinite(floats), floats + 0.0, np.nan), nan_to_null=True)  # the sum has no -0.0
    return selected(finite.cast(pl.String).to_frame(VALUE), [_AS_NUMBER]).to_series()


def _joined(
    ranks: Sequence[_Ranks],
    keys: Sequence[list[bytes]],
    rows: Numbers,
    numbers: pl.Series,
    firsts: Numbers,
    sizes: Numbers,
) -> list[str]:
    """The text of each period, from sorted cells. Each has its `ranks` among `keys`, and its row among `numbers`.

    A cell is three pieces from one list: what closes the cell before it and opens its own, its key and its number.
    """
    nested = len(keys) == 2
    close, outer = (b"}}", [key + b"{" for key in keys[0]]) if nested else (b"}", [b""])
    openings = [b",", *(before + key for before in (b"},", close + b",\n{", close + b"]\t[{") for key in outer)]
    group, part, report = (1 + len(outer) * kind for kind in range(3))  # where each kind of opening is in the list

    opening = np.zeros(len(rows), np.uint32)
    if nested:
        opening[begins(ranks[0])] = group
    opening[firsts] = report
    lengths = [np.fromiter(map(len, known), np.uint32, len(known)) for known in keys]
    if sizes.max() * (sum(int(length.max()) for length in lengths) + 30) > PART_BYTES:
        size = lengths[-1][ranks[-1]] + numbers.str.len_bytes().to_numpy()[rows] + 1
        size += (lengths[0][ranks[0]] + 2) * (opening > 0) if nested else 0
        reached = size.cumsum()
        reached -= (reached - size)[firsts].repeat(sizes)
        opening[begins(reached // PART_BYTES) & (opening != report)] = part
    if nested:
        opening += ranks[0] * (opening > 0)

    first_key = report + len(outer)
    chosen = np.empty((len(rows), 3), np.uint32)
    chosen[:, 0], chosen[:, 1], chosen[:, 2] = opening, ranks[-1] + first_key, rows + first_key + len(keys[-1])
    pieces = pl.Series([*openings, *keys[-1]], dtype=pl.Binary).cast(pl.String).append(numbers).rechunk()
    texts: list[str] = pieces[rows_at(chosen.ravel())].str.join().item().split("\t")[1:]
    texts[-1] += f"{close.decode()}]"
    return texts
