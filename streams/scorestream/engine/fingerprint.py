"""Fingerprints tell whether stored results were made as this process would make them."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import lru_cache

from pydantic import BaseModel

from scorestream.engine.periods import Periods

# A change retracts what the record's earlier versions added by computing it again. So raise this whenever the same
# versions would give other deltas, and every store scores its sources anew.
ENGINE_VERSION = 3

# The metadata of a dataclass's field that leaves the fingerprint as it was for those who do not use it.
UNLESS_EMPTY = {"in the fingerprint": "unless empty"}


def build_fingerprint(periods: Periods, *parts: object) -> str:
    """It also differs with the engine's version, and with the periods' starts, which new time zone rules can move."""
    lasting = dataclasses.replace(periods, now=None)
    return fingerprint(ENGINE_VERSION, lasting, _starts_digest(lasting), *parts)


def fingerprint(*parts: object) -> str:
    """Of plain values, collections, dataclasses and models. Raises `TypeError` for anything else."""
    return _digest(json.dumps(_plain(parts)).encode())


def stored_identity(*parts: object) -> str:
    """The digest under which stores know definitions, scripts and lists of elements. It must not change."""
    return _digest(repr(parts).encode())


def _plain(value: object) -> object:
    """As JSON has it. What JSON lacks becomes an object with one member, which is named after its type."""
    if isinstance(value, Enum):
        return _plain(value.value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return {type(value).__name__: _content(value)}


def _content(value: object) -> object:
    if dataclasses.is_dataclass(value):
        given = ((one, getattr(value, one.name)) for one in dataclasses.fields(value) if one.compare)
        return {one.name: _plain(part) for one, part in given if part or one.metadata != UNLESS_EMPTY}
    if isinstance(value, BaseModel):
        # Without defaults, so that a release which adds a setting leaves fingerprints as they are.
        return _plain(value.model_dump(exclude_defaults=True))
    if isinstance(value, Mapping | Set):
        return sorted(map(_plain, value.items() if isinstance(value, Mapping) else value), key=json.dumps)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return [value.days, value.seconds, value.microseconds]
    if isinstance(value, Decimal | Fraction):
        return str(value)
    raise TypeError(f"a {type(value).__name__} has no fingerprint")


@lru_cache(maxsize=64)
def _starts_digest(periods: Periods) -> str:
    # Hours are evenly spaced, and hashing the million of them would delay every command.
    starts = periods.starts.head(2) if periods.frequency == "hourly" else periods.starts
    return _digest(starts.to_numpy().astype("<i8").tobytes())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
