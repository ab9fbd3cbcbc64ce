"""Ranges of whole numbers, such as periods, offsets and record numbers."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from scorestream.engine.numbering import Numbers


def merged(parts: Iterable[range], *, gap: int = 0, most: int | None = None) -> list[range]:
    """The same numbers, in ranges that are in order and do not touch.

    Gaps of up to `gap` are closed, and then the narrowest others until there are at `most` so many ranges.
    """
    found: list[range] = []
    for part in sorted(filter(None, parts), key=lambda part: part.start):
        if found and part.start <= found[-1].stop + gap:
            found[-1] = range(found[-1].start, max(found[-1].stop, part.stop))
        else:
            found.append(part)
    if most is None or len(found) <= most:
        return found
    return merged(found, gap=sorted(after.start - before.stop for before, after in pairwise(found))[-most])


def numbers_between(starts: Numbers, stops: Numbers) -> Numbers:
    """The numbers of each of the ranges in turn."""
    lengths = stops - starts
    numbers: Numbers = np.repeat(stops - lengths.cumsum(), lengths) + np.arange(lengths.sum())
    return numbers
