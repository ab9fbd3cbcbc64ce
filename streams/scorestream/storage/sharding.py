"""A record's number, which is a hash of its key, and the shard that follows from it.

Two keys may share a number. Whoever asks for it gets both records, and tells them apart by their keys.
"""

import zlib
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scorestream.engine.ranges import merged

Records = NDArray[np.uint32]  # their numbers, ascending and each once

NUMBERS = range(2**32)
SHARDS = range(16)
SHARD_WIDTH = len(NUMBERS) // len(SHARDS)


def numbers_of(keys: pl.Series) -> NDArray[np.uint32]:
    """The CRC-32 of each key, which no release changes, rotated so that its remainder by 16, the shard, comes first."""
    sums = np.fromiter(map(zlib.crc32, keys.cast(pl.Binary).to_list()), np.uint32, len(keys))
    return (sums << np.uint32(28)) | (sums >> np.uint32(4))


def named(keys: pl.Series) -> Records:
    return united([numbers_of(keys.drop_nulls().unique().cast(pl.String))])


def united(parts: Iterable[NDArray[np.uint32]]) -> Records:
    """Sorting takes a fraction of the time of `np.unique`, which hashes."""
    numbers = np.concatenate([np.empty(0, np.uint32), *parts])
    numbers.sort()
    return numbers[np.append(True, numbers[1:] != numbers[:-1])] if len(numbers) else numbers


def rows_in(numbers: NDArray[np.uint32], keys: range) -> slice:
    """Of ascending numbers, those in the key range."""
    if not keys:
        return slice(0, 0)
    start = numbers.searchsorted(np.uint32(keys.start))
    return slice(int(start), int(numbers.searchsorted(np.uint32(keys.stop - 1), "right")))


def inside(records: Records, keys: range) -> Records:
    return records[rows_in(records, keys)]


def range_of(shard: int) -> range:
    return range(shard * SHARD_WIDTH, (shard + 1) * SHARD_WIDTH)


@lru_cache(maxsize=256)
def ranges_of(shards: frozenset[int]) -> tuple[range, ...]:
    """Their key ranges, in order and with neighbours joined."""
    return tuple(merged(map(range_of, shards)))


def shards_of(keys: range) -> range:
    return range(keys.start // SHARD_WIDTH, (keys.stop - 1) // SHARD_WIDTH + 1)


def overlap(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


def divided(keys: range, amount: float, most: float) -> list[range]:
    """Parts that each hold at most `most` of an amount that is spread evenly. They end at multiples of a power of 2."""
    if amount <= most:
        return [keys]
    width = 1 << max(0, int(len(keys) * most / amount).bit_length() - 1)
    return [overlap(keys, range(at, at + width)) for at in range(keys.start // width * width, keys.stop, width)]
