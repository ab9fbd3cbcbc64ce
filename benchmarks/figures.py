"""Samples, their medians, and the table of them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import median

OURS = "scorestream"
RATE = "changes/s"


@dataclass(frozen=True)
class Sample:
    """One measurement. Contenders in the same `case` are compared with ours. A `unit` ending in /s is a rate."""

    case: str
    contender: str
    value: float
    unit: str
    size: int | None = None  # of the input
    cpu_seconds: float | None = None
    peak_mb: float | None = None
    process_seconds: float | None = None  # start-up included
    mapped_mb: float | None = None
    runs: int = 1


def medians(samples: Iterable[Sample]) -> list[Sample]:
    return [_median_of(runs) for runs in _runs(samples).values()]


def ratio(ours: Sample, other: Sample) -> float | None:
    """How many times better ours is: a higher rate, or less of anything else."""
    if not (ours.value and other.value):
        return None
    return ours.value / other.value if other.unit.endswith("/s") else other.value / ours.value


def number(value: float | None) -> str:
    """Three significant digits, which is more than two runs agree on."""
    return "" if value is None else f"{float(f'{value:.3g}'):,.10g}"


def table(samples: Iterable[Sample]) -> str:
    """The medians, their ratios, and the range of the ratios between runs of the same turn."""
    lines = [
        "| Case | Contender | Input | Median | Ours is | Range | CPU s | Peak MB | Mapped MB | Whole process s "
        "| Runs |",
        "|---|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|",
    ]
    groups = _runs(samples)
    for (case, contender), runs in groups.items():
        figure, ours = _median_of(runs), groups.get((case, OURS), []) if contender != OURS else []
        times = ratio(_median_of(ours), figure) if ours else None
        turns = list(filter(None, map(ratio, ours, runs)))
        cells = [
            figure.case,
            figure.contender,
            f"{figure.size:,}" if figure.size else "",
            f"{number(figure.value)} {figure.unit}",
            f"{number(times)}x" if times else "",
            f"{number(min(turns))} to {number(max(turns))}" if len(turns) > 1 else "",
            *map(number, (figure.cpu_seconds, figure.peak_mb, figure.mapped_mb, figure.process_seconds)),
            str(figure.runs),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _runs(samples: Iterable[Sample]) -> dict[tuple[str, str], list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[sample.case, sample.contender].append(sample)
    return groups


def _median_of(group: list[Sample]) -> Sample:
    measured = ("value", "cpu_seconds", "peak_mb", "mapped_mb", "process_seconds")
    middles = {
        name: median(getattr(sample, name) for sample in group)
        for name in measured
        if getattr(group[0], name) is not None
    }
    return replace(group[0], runs=len(group), **middles)
