"""Models the definitions file as a whole, with one field for each top-level key."""

import weakref
from collections.abc import Callable, Iterator
from datetime import time
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from scorestream.model.definitions.alerts import Alerts, Target
from scorestream.model.definitions.calendar import CalendarDefinition, Shifts
from scorestream.model.definitions.cleaner import Cleaner
from scorestream.model.definitions.controls import Controls
from scorestream.model.definitions.dashboards import Dashboard
from scorestream.model.definitions.indicator import Breakdown, Indicator, JobDefinition, Source
from scorestream.model.definitions.limits import Limits
from scorestream.model.definitions.renaming import Dropped
from scorestream.model.definitions.script import Script
from scorestream.model.definitions.table import Domains, Table
from scorestream.model.definitions.values import Model, Month, TimeOfDay, Weekday, Zone


class Definitions(Model):
    timezone: Zone = "UTC"
    day_starts_at: TimeOfDay = time(0)
    week_starts_on: Weekday = "monday"
    fiscal_year_starts_in: Month = 1
    limits: Limits = Limits()
    tables: dict[str, Table] = {}
    calendars: dict[str, CalendarDefinition] = {}
    shifts: dict[str, Shifts] = {}
    scripts: dict[str, Script] = {}
    domains: Domains = Domains()
    sources: dict[str, Source] = {}
    breakdowns: dict[str, Breakdown] = {}
    indicators: dict[str, Indicator] = {}
    jobs: dict[str, JobDefinition] = {}
    targets: dict[str, Target] = {}
    alerts: Alerts = Alerts()
    dashboards: dict[str, Dashboard] = {}
    controls: Controls = Controls()
    cleaner: Cleaner = Cleaner()
    dropped: Dropped = Dropped()


def entries(d: Definitions) -> Iterator[tuple[tuple[str, ...], Model]]:
    """Each section, or each named entry of one, with the keys that lead to it."""
    for section, value in d:
        if isinstance(value, Model):
            yield (section,), value
        elif isinstance(value, dict):
            yield from (((section, name), entry) for name, entry in value.items() if isinstance(entry, Model))


def topics_by_cluster(d: Definitions) -> dict[str, list[str]]:
    """What the tables read. A cluster that none of them reads is left out."""
    found: dict[str, dict[str, None]] = {}
    for table in d.tables.values():
        for cluster in table.clusters if table.topics else ():
            found.setdefault(cluster, {}).update(dict.fromkeys(table.topics))
    return {cluster: list(topics) for cluster, topics in found.items()}


_P = ParamSpec("_P")
_R = TypeVar("_R")

# By identity and outside the model: its dicts cannot be hashed, and `model_copy` would carry a cache along.
_memos: dict[int, dict[object, Any]] = {}


def memoized(function: Callable[Concatenate[Definitions, _P], _R]) -> Callable[Concatenate[Definitions, _P], _R]:
    """Caches a result for as long as its definitions live. It must not refer to them, and nobody may change it."""

    @wraps(function)
    def remembering(d: Definitions, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        if id(d) not in _memos:
            weakref.finalize(d, _memos.pop, id(d), None)
        memo, key = _memos.setdefault(id(d), {}), (function, args, *kwargs.items())
        if key not in memo:
            memo[key] = function(d, *args, **kwargs)
        result: _R = memo[key]
        return result

    return remembering
