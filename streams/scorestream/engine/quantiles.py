"""Finds the nth smallest of a cell's values, for all periods at once, without listing the values of each period.

It is a wavelet matrix over the values' additions and removals: the work grows with their number plus the questions'.
"""

import numpy as np
from numpy.typing import NDArray

from scorestream.engine.numbering import Numbers


def ranks_at(ranks: NDArray[np.int32], counts: NDArray[np.int32], seen: Numbers, nth: Numbers) -> Numbers:
    """`ranks` and `counts` are changes in order of time, each adding or taking away so many of one rank.

    For each question, the nth smallest, counted from 0, of what is held after the first `seen` changes.
    """
    found, start, stop = np.zeros_like(nth), np.zeros_like(seen), seen
    highest = int(ranks.max(initial=0))
    for bit in reversed(range(highest.bit_length())):
        # Changes whose higher bits are those of no answer are left behind. Of the others, this bit is 0 or 1.
        sides = np.full(((highest >> bit + 1) + 1, 2), -1, np.int8)
        sides[found] = (0, 1)
        side = sides.ravel().take(ranks >> bit)
        lows, highs = np.flatnonzero(side == 0), np.flatnonzero(side == 1)
        # Those with 0 move to the front, in their order, and each question follows its own.
        order = np.concatenate([lows, highs])
        ranks, counts = ranks.take(order), counts.take(order)
        held = np.append(0, counts[: len(lows)].cumsum())
        low_start, low_stop = lows.searchsorted(start), lows.searchsorted(stop)
        below = held[low_stop] - held[low_start]
        high = nth >= below
        found, nth = found * 2 + high, nth - below * high
        start, stop = (
            np.where(high, len(lows) + highs.searchsorted(edge), low)
            for edge, low in ((start, low_start), (stop, low_stop))
        )
    return found
