"""The aggregates, for indicators and rollups."""

from fractions import Fraction
from math import floor


def aggregate(name, values):
    if name == "count":
        return len(values)
    values = sorted(value for value in values if value is not None)
    if name == "count_distinct":
        return len(set(values))
    if name == "sum":
        return sum(values)
    if not values:
        return None
    if name == "average":
        return Fraction(sum(values), len(values))
    share = Fraction({"min": "0", "median": "50", "max": "100"}.get(name, name[1:])) / 100
    rank = share * (len(values) - 1)
    low, high = values[floor(rank)], values[min(floor(rank) + 1, len(values) - 1)]
    return low + (high - low) * (rank - floor(rank))
