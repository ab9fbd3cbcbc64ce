"""Reads the names of time series, such as `7d running SUM`, `By month AVG +` and `Year to date SUM`."""

import re
from dataclasses import dataclass, replace
from typing import Literal, get_args

from scorestream.errors import UsageError

FrequencyName = Literal[
    "hourly",
    "daily",
    "weekly",
    "biweekly",
    "four_weekly",
    "monthly",
    "bimonthly",
    "quarterly",
    "fiscal_quarterly",
    "half_yearly",
    "yearly",
    "fiscal_yearly",
    "shift",
]
FREQUENCIES: tuple[str, ...] = get_args(FrequencyName)
MAX_RUNNING = 1000

_RUNNING = {"h": "hourly", "d": "daily", "w": "weekly", "m": "monthly", "q": "quarterly", "y": "yearly"}
_SPANS = {
    "day": "daily",
    "week": "weekly",
    "month": "monthly",
    "quarter": "quarterly",
    "fiscal quarter": "fiscal_quarterly",
    "year": "yearly",
    "fiscal year": "fiscal_yearly",
}
_UP_TO_DAYS = ("hourly", "shift", "daily")
_UNDER_A_YEAR = tuple(frequency for frequency in FREQUENCIES if frequency not in ("yearly", "fiscal_yearly"))
_MADE_OF = {
    "daily": ("hourly", "shift"),
    "weekly": _UP_TO_DAYS,
    "monthly": _UP_TO_DAYS,
    "quarterly": (*_UP_TO_DAYS, "monthly"),
    "fiscal_quarterly": (*_UP_TO_DAYS, "monthly"),
    "yearly": _UNDER_A_YEAR,
    "fiscal_yearly": _UNDER_A_YEAR,
}
_SPAN = "|".join(_SPANS)
_NAME = re.compile(
    rf"(?:(?P<length>[0-9]{{1,9}}) ?(?P<unit>[hdwmqy]) running|by (?P<by>{_SPAN})|(?P<to_date>{_SPAN}) to date)"
    r" (?P<aggregate>sum|avg|average) ?(?P<plus>\+)?"
)


@dataclass(frozen=True)
class Series:
    """`running` covers the last `length` periods of the frequency `span`. `by` gives one score for each period of
    `span`, and with `partial` also for one that is not whole. `to_date` covers the period of `span` so far.
    """

    kind: Literal["running", "by", "to_date"]
    span: str
    aggregate: Literal["sum", "average"]
    length: int = 1
    partial: bool = False

    @property
    def span_word(self) -> str:
        """As its name has it, such as `d` or `month`."""
        return next(
            word for word, span in (_RUNNING if self.kind == "running" else _SPANS).items() if span == self.span
        )

    def __str__(self) -> str:
        word = self.span_word
        window = {
            "running": f"{self.length}{word} running",
            "by": f"By {word}",
            "to_date": f"{word.capitalize()} to date",
        }
        return f"{window[self.kind]} {'SUM' if self.aggregate == 'sum' else 'AVG'}{' +' if self.partial else ''}"

    @property
    def so_far(self) -> "Series":
        """The same, with a score for the period that is under way."""
        return replace(self, partial=self.kind == "by")

    def frequency_over(self, frequency: str) -> str:
        """The frequency of this series over scores of `frequency`. Raises `UsageError` if it does not apply to them."""
        allowed = (self.span, f"fiscal_{self.span}") if self.kind == "running" else _MADE_OF[self.span]
        if frequency not in allowed:
            names = ", ".join(name for name in allowed if name in FREQUENCIES)
            raise UsageError(f"the series '{self}' does not apply to {frequency} scores, only to: {names}")
        return self.span if self.kind == "by" else frequency


def parse_series(name: str) -> Series:
    """Ignores case, and takes hyphens or underscores for spaces. Raises `UsageError`."""
    match = _NAME.fullmatch(" ".join(re.sub("[-_]", " ", name.lower()).split()))
    if not match or (match["plus"] and not match["by"]):
        raise UsageError(
            f"unknown series {name!r}; write one such as '7d running SUM', 'By month AVG', 'By week SUM +' "
            "or 'Year to date SUM'"
        )
    aggregate: Literal["sum", "average"] = "sum" if match["aggregate"] == "sum" else "average"
    if match["by"]:
        return Series("by", _SPANS[match["by"]], aggregate, partial=bool(match["plus"]))
    if match["to_date"]:
        return Series("to_date", _SPANS[match["to_date"]], aggregate)
    if not 1 <= int(match["length"]) <= MAX_RUNNING:
        raise UsageError(f"a running series covers 1 to {MAX_RUNNING:,} periods, not {match['length']}")
    return Series("running", _RUNNING[match["unit"]], aggregate, int(match["length"]))
