"""What an alert says."""

from scorestream.model.definitions.indicator import Indicator
from scorestream.query.comparing import formatted_apart

ESTIMATE = "It is an estimate: "

_PHRASES = {
    "above": "above the threshold of {}",
    "below": "below the threshold of {}",
    "all_time_high": "an all-time high; the highest before was {}",
    "all_time_low": "an all-time low; the lowest before was {}",
    "outlier": "outside the control limit of {}",
    "short_run": "ending a run in which three of four scores lie past {}",
    "long_run": "ending a run of at least seven scores on one side of the centre line, {}",
    "quiet": "with no signal for twice the length of the baseline; the centre line is {}",
}


def finding(indicator: Indicator, kind: str, value: float, limit: float) -> tuple[str, str]:
    """The score, and what is wrong with it, such as `84.96%` and `below the threshold of 85.00%`."""
    score, line = formatted_apart(indicator, value, limit)
    return score, _PHRASES[kind].format(line)
