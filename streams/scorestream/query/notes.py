"""Gives the notes on an indicator: what may be wrong with its scores and cannot be pinned to periods."""

from collections.abc import Iterable, Iterator

from scorestream.model.definitions.model import Definitions
from scorestream.query.scores import rests_on, sources_of
from scorestream.query.snapshot import Snapshot
from scorestream.storage import dead_letters


def notes(snapshot: Snapshot, indicator: str, *, in_full: bool = False) -> list[str]:
    """Those of each source and table that it rests on, also through references, formulas and `elements_from`.

    Only `in_full` do they count or quote records, which may be of any domain. Otherwise they seldom change.
    """
    sources = sorted(sources_of(snapshot.definitions, indicator))
    tables = {part.table for source in sources for part in snapshot.generation.plan(source).projection.walk()}
    tables |= _element_tables(snapshot.definitions, indicator)
    found = [note for table in sorted(tables) for note in _of_table(snapshot, table, in_full)]
    return [*found, *halted_sources(snapshot, sources, in_full=in_full)]


def halted_sources(snapshot: Snapshot, sources: Iterable[str], *, in_full: bool = True) -> list[str]:
    reasons = {source: snapshot.builds[source].blocked_reason for source in sources}
    return [
        f"source '{source}' is not being scored" + (f": {reason}" if in_full else "")
        for source, reason in reasons.items()
        if reason
    ]


def _element_tables(d: Definitions, indicator: str) -> set[str]:
    listed = (
        d.breakdowns[name] for part in {indicator, *rests_on(d, indicator)} for name in d.indicators[part].breakdowns
    )
    return {breakdown.elements_from.table for breakdown in listed if breakdown.elements_from}


def _of_table(snapshot: Snapshot, table: str, in_full: bool) -> Iterator[str]:
    stream = snapshot.streams[table]
    if stream.blocked_reason:
        state = "is stopped, having lost messages" if stream.lost else "is stopped" if stream.stopped else None
        yield stream.blocked_reason if in_full else f"table '{table}' {state or 'is not being read'}"
    if reason := snapshot.pull_problem(table):
        yield reason if in_full else f"table '{table}' is not being pulled"
    counts = snapshot.once("uncounted letters", lambda: dead_letters.uncounted(snapshot.connection))
    for by_script, thing, fate in ((False, "change", "rejected"), (True, "record", "left out by a failing script")):
        if count := counts.get((table, by_script)):
            some = f"some {thing}s were" if not in_full else f"{count:,} {thing}{' was' if count == 1 else 's were'}"
            yield f"note on table '{table}': {some} {fate}" + (" (see 'scorestream dead-letters')" if in_full else "")
    yield from (f"note on table '{table}': {text}" for text in stream.all_notes)
