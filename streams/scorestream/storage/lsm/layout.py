"""Which runs serve which records and segments, what none of them has, and which are due to be merged.

Runs come from several processes and may overlap in any way, so all of this is worked out from their labels.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from scorestream.engine.ranges import merged
from scorestream.storage.lsm.runs import Run
from scorestream.storage.sharding import NUMBERS, divided, overlap

_MERGED_AT_ONCE = 8
_LEAST_GROWTH = 6  # of the oldest among them, so that a version is rewritten only a few times
_LARGEST_RUN = 48 << 20  # bytes; merging it pauses scoring


class Part(NamedTuple):
    """The versions that a run has for a key range from the segments after `after`."""

    run: Run
    keys: range
    after: int

    @property
    def share(self) -> float:
        return len(self.keys) / len(self.run.keys)


class Level(NamedTuple):
    """The segments after `after` up to `through`, for a key range. Without parts, no run has them."""

    after: int
    through: int
    parts: list[Part]


class Stack(NamedTuple):
    """A key range whose records all have the same levels. They are in order, and begin at the first segment."""

    keys: range
    levels: list[Level]


class Merge(NamedTuple):
    keys: range
    after: int
    through: int
    parts: list[Part]

    @property
    def size(self) -> float:
        return _size(self.parts)


def stacks(runs: Iterable[Run], wanted: Sequence[range] = (NUMBERS,), head: int = 0) -> list[Stack]:
    """For the wanted key ranges, the fewest levels that reach the last run, and at least the segment `head`."""
    by_segments: dict[tuple[int, int], list[Run]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.label.start, -run.label.stop, _place(run))):
        by_segments[run.label.after, run.label.through].append(run)
    covered = {segments: merged(run.keys for run in own) for segments, own in by_segments.items()}
    edges = sorted({edge for ranges in (wanted, *covered.values()) for one in ranges for edge in (one.start, one.stop)})
    found = []
    for keys in (range(*pair) for pair in pairwise(edges) if any(pair[0] in one for one in wanted)):
        levels, at = [], 0
        left = [segments for segments, ranges in covered.items() if any(keys.start in one for one in ranges)]
        while left := [(after, through) for after, through in left if through > at]:
            if begun := [(through, -after) for after, through in left if after <= at]:
                through, after = max(begun)
                levels.append(Level(at, through, list(_parts(by_segments[-after, through], keys, at))))
            else:
                levels.append(Level(at, min(left)[0], []))
            at = levels[-1].through
        found.append(Stack(keys, [*levels, Level(at, head, [])] if at < head else levels))
    return found


def parts_of(some: Iterable[Stack]) -> list[Part]:
    """A run that serves neighbouring stacks alike has one part for them."""
    ranges: dict[tuple[Run, int], list[range]] = defaultdict(list)
    for part in (part for stack in some for level in stack.levels for part in level.parts):
        ranges[part.run, part.after].append(part.keys)
    return [Part(run, keys, after) for (run, after), own in ranges.items() for keys in merged(own)]


def gaps(some: Iterable[Stack]) -> dict[tuple[int, int], list[range]]:
    """By `after` and `through`, the key ranges that lack those segments."""
    found = defaultdict(list)
    for stack in some:
        for level in stack.levels:
            if not level.parts:
                found[level.after, level.through].append(stack.keys)
    return {segments: merged(ranges) for segments, ranges in found.items()}


def next_merge(some: Iterable[Stack]) -> Merge | None:
    """Of the smallest merge that is due, the first key range that makes one run."""
    due: dict[tuple[int, int], list[Stack]] = defaultdict(list)
    for stack in some:
        for levels in _due(stack.levels):
            due[levels[0].after, levels[-1].through].append(Stack(stack.keys, levels))
    merges = []
    for (after, through), own in due.items():
        whole = Merge(merged(stack.keys for stack in own)[0], after, through, parts_of(own))
        merges.append(_within(whole, whole.keys))
    if not merges:
        return None
    merge = min(merges, key=lambda one: one.size / len(one.keys))
    return _within(merge, divided(merge.keys, merge.size, _LARGEST_RUN)[0])


def _within(merge: Merge, keys: range) -> Merge:
    parts = [part._replace(keys=shared) for part in merge.parts if (shared := overlap(part.keys, keys))]
    return merge._replace(keys=keys, parts=parts)


def _due(levels: list[Level]) -> Iterator[list[Level]]:
    sizes, first = [_size(level.parts) for level in levels], 0
    while (stop := first + _MERGED_AT_ONCE) <= len(levels):
        if all(level.parts for level in levels[first:stop]) and sizes[first] * _LEAST_GROWTH <= sum(sizes[first:stop]):
            yield levels[first:stop]
            first = stop
        else:
            first += 1


def _size(parts: Iterable[Part]) -> float:
    return sum(part.run.size * part.share for part in parts)


def _parts(runs: list[Run], keys: range, after: int) -> Iterator[Part]:
    for run in runs:
        if shared := overlap(run.keys, keys):
            yield Part(run, shared, after)
            keys = range(shared.stop, keys.stop)


def _place(run: Run) -> tuple[bool, str]:
    """Of equal runs, every process must keep the same file."""
    return (False, run.file.path.name) if run.file else (True, "")
