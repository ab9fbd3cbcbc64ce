"""Why an indicator's scores may be behind or incomplete. The texts can name records of any domain."""

from collections.abc import Iterable

from scorestream.analytics.scores import sources_of
from scorestream.analytics.snapshot import Snapshot


def hindrances(snapshot: Snapshot, indicator: str) -> list[str]:
    """What keeps its scores from being brought up to date."""
    stopped = (snapshot.streams[table].hindrance for table in _tables(snapshot, indicator))
    return [*filter(None, stopped), *halted_sources(snapshot, sorted(sources_of(snapshot.definitions, indicator)))]


def caveats(snapshot: Snapshot, indicator: str) -> list[str]:
    """Its hindrances, and what its tables' history may lack."""
    tables = _tables(snapshot, indicator)
    notes = (f"note on table '{table}': {text}" for table in tables for text in snapshot.streams[table].notes)
    return [*hindrances(snapshot, indicator), *notes]


def halted_sources(snapshot: Snapshot, sources: Iterable[str]) -> list[str]:
    reasons = {source: snapshot.builds[source].hindrance for source in sources}
    return [f"source '{source}' is not being scored: {reason}" for source, reason in reasons.items() if reason]


def _tables(snapshot: Snapshot, indicator: str) -> list[str]:
    plans = map(snapshot.generation.plan, sources_of(snapshot.definitions, indicator))
    return sorted({part.table for plan in plans for part in plan.reach.walk()})
