"""Finds the value at a place in the order of a cell's values, for all periods at once, without listing those of each.

It is a wavelet matrix over the values' comings and goings: the work grows with their number plus the questions'.
"""

import numpy as np

from scorestream.engine.numbering import Numbers


def ranks_at(ranks: Numbers, counts: Numbers, seen: Numbers, places: Numbers) -> Numbers:
    """`ranks` and `counts` are changes in order of time, each adding or taking away so many of one rank.

    For each question, the rank at its place, from 0, among what is held after the first `seen` changes.
    """
    found, start, stop = np.zeros_like(places), np.zeros_like(seen), seen
    for bit in reversed(range(int(ranks.max(initial=0)).bit_length())):
        low = (ranks >> bit) & 1 == 0
        lows, held = np.append(0, low.cumsum()), np.append(0, (counts * low).cumsum())
        below = held[stop] - held[start]
        high = places >= below
        found, places = found * 2 + high, places - below * high
        # The changes with this bit clear move to the front, in their order, and each question follows its own.
        start, stop = (np.where(high, lows[-1] + edge - lows[edge], lows[edge]) for edge in (start, stop))
        order = np.concatenate([np.flatnonzero(low), np.flatnonzero(~low)])
        ranks, counts = ranks[order], counts[order]
    return found
