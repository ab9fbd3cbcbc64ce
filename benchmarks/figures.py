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
    groups = defaultdict(list)
    for sample in samples:
        groups[sample.case, sample.contender].append(sample)
    return [_median_of(group) for group in groups.values()]


def ratio(figure: Sample, figures: list[Sample]) -> float | None:
    """How many times better ours is in the same case: a higher rate, or less of anything else."""
    ours = next((other for other in figures if (other.case, other.contender) == (figure.case, OURS)), None)
    if ours is None or ours is figure or not (ours.value and figure.value):
        return None
    return ours.value / figure.value if figure.unit.endswith("/s") else figure.value / ours.value


def number(value: float | None) -> str:
    """Three significant digits, which is more than two runs agree on."""
    return "" if value is None else f"{float(f'{value:.3g}'):,.10g}"


def table(figures: list[Sample]) -> str:
    lines = [
        "| Case | Contender | Input | Median | Ours is | CPU s | Peak MB | Mapped MB | Whole process s | Runs |",
        "|---|---|--:|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for figure in figures:
        times = ratio(figure, figures)
        cells = [
            figure.case,
            figure.contender,
            f"{figure.size:,}" if figure.size else "",
            f"{number(figure.value)} {figure.unit}",
            f"{number(times)}x" if times else "",
            *map(number, (figure.cpu_seconds, figure.peak_mb, figure.mapped_mb, figure.process_seconds)),
            str(figure.runs),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _median_of(group: list[Sample]) -> Sample:
    measured = ("value", "cpu_seconds", "peak_mb", "mapped_mb", "process_seconds")
    middles = {
        name: median(getattr(sample, name) for sample in group)
        for name in measured
        if getattr(group[0], name) is not None
    }
    return replace(group[0], runs=len(group), **middles)
