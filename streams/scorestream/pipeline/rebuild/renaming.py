"""Has a table's history and an indicator's entered or closed scores follow a rename, and refuses to orphan them.

A table is renamed throughout the store, in every generation, as the edit is adopted. So the served generation and the
new one never know it by two names, and cancelling renames it back. Entered scores move, and drops happen, at the swap.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import sqlalchemy as sa

from scorestream.engine.periods import Periods
from scorestream.errors import UsageError
from scorestream.model.definitions.indicator import Indicator
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.renaming import exchanged, with_tables_exchanged
from scorestream.model.definitions.table import Table
from scorestream.storage import archive, builds, closings, dead_letters, entered, generations, names, streams
from scorestream.storage.generations import Generation

log = logging.getLogger(__name__)

_AT_STAKE = {"table": "history", "indicator": "entered scores"}


@dataclass(frozen=True)
class _Edit:
    """What new definitions do to the names of one kind."""

    kind: names.Kind
    defined: Mapping[str, Table | Indicator]
    dropped: Collection[str]
    served: Collection[str]
    filled: Mapping[str, str]  # the names that have history, or entered or closed scores, with those words
    moves: dict[str, str]  # old name: new name

    def refuse_orphans(self) -> None:
        kind, heirs = self.kind, {old: name for name, entry in self.defined.items() for old in entry.renamed_from}
        for old in sorted(self.filled.keys() - {*self.defined, *self.moves, *self.dropped}):
            stake = self.filled[old]
            drop = f"to delete {'it' if kind == 'table' else 'them'}, add 'dropped: {{{kind}s: [{old}]}}'"
            if old in heirs:
                why = f"the store has both, and cannot merge their {stake}; to keep both, choose a name that is free"
                raise UsageError(f"{kind} '{old}' cannot be renamed '{heirs[old]}': {why}; {drop}")
            if old in self.served:
                keep = f"if it has a new name, add 'renamed_from: {old}' there"
                raise UsageError(f"the definitions lack {kind} '{old}', whose {stake} the store holds: {keep}; {drop}")

    def sentences(self) -> list[str]:
        kind, stake = self.kind.capitalize(), defaultdict(lambda: _AT_STAKE[self.kind], self.filled)
        renamed = [f"{kind} '{old}' is renamed '{new}', and keeps its {stake[old]}" for old, new in self.moves.items()]
        return renamed + [
            f"{kind} '{name}' is dropped, with its {stake[name]}" for name in self.dropped if name in self.filled
        ]


def check(connection: sa.Connection, d: Definitions) -> list[str]:
    """A sentence for each rename and drop. Raises `UsageError` if the definitions would orphan anything."""
    edits = [_tables(connection, d), _indicators(connection, d)]
    for edit in edits:
        edit.refuse_orphans()
    _refuse_other_periods(connection, d, edits[1].moves)
    return [sentence for edit in edits for sentence in edit.sentences()]


def as_stored(connection: sa.Connection, d: Definitions, tables: Collection[str] = ()) -> tuple[Definitions, set[str]]:
    """The definitions, and some of their tables, under the store's names: for trying an edit without renaming."""
    check(connection, d)
    for old, new in _tables(connection, d).moves.items():
        d, tables = with_tables_exchanged(d, old, new), {exchanged(name, old, new) for name in tables}
        d = d.model_copy(update={"tables": d.tables | {old: d.tables[old].model_copy(update={"renamed_from": ()})}})
    return d, set(tables)


def begin(connection: sa.Connection, d: Definitions) -> list[str]:
    """As `check`, and renames the tables."""
    sentences = check(connection, d)
    for old, new in _tables(connection, d).moves.items():
        names.record(connection, "table", old, new, generations.served(connection).id)
        _rename_table(connection, old, new)
    return sentences


def undo(connection: sa.Connection) -> None:
    """Once the building generation is gone, gives the served one its own names back."""
    for old, new in names.take_back(connection, generations.served(connection).id):
        _rename_table(connection, new, old)


def finish(connection: sa.Connection, d: Definitions) -> None:
    """Just before the definitions are served, moves entered scores and deletes what is dropped."""
    tables, indicators = _tables(connection, d), _indicators(connection, d)
    for old, new in indicators.moves.items():
        names.record(connection, "indicator", old, new, generations.served(connection).id)
        names.move(connection, "indicator", old, new)
    for edit in (tables, indicators):
        for name in edit.dropped:
            names.drop(connection, edit.kind, name)
        for sentence in edit.sentences():
            log.info("%s", sentence)
    if indicators.sentences():
        entered.revise(connection)


def _refuse_other_periods(connection: sa.Connection, d: Definitions, moves: Mapping[str, str]) -> None:
    for old in sorted(closings.closed_until(connection)):
        if (new := moves.get(old, old)) in d.indicators:
            closed = Periods.of_indicator(generations.served(connection).definitions, old)
            if not closed.coincide_with(Periods.of_indicator(d, new)):
                raise UsageError(
                    f"indicator '{old}' has closed periods, so they cannot become others than {closed.frequency} ones "
                    f"as they now start in {closed.zone}: add an indicator with a source of its own, or reopen them all"
                )


def _tables(connection: sa.Connection, d: Definitions) -> _Edit:
    active, every = generations.active(connection), streams.every(connection).values()
    filled = {one.table_name for one in every if one.head or dead_letters.count(connection, one.table_name)}
    filled |= {one.table_name for one in every if archive.forms_of(connection, one.table_name)}
    edit = _Edit(
        "table",
        d.tables,
        d.dropped.tables,
        active[0].streams if active else (),
        dict.fromkeys(filled, _AT_STAKE["table"]),
        {},
    )
    held = filled.union(*(generation.streams for generation in active))
    return _with_moves(connection, edit, held, taken=held)


def _indicators(connection: sa.Connection, d: Definitions) -> _Edit:
    served = [name for one in generations.active(connection)[:1] for name in one.definitions.indicators]
    filled = dict.fromkeys(entered.indicators(connection), _AT_STAKE["indicator"])
    filled |= dict.fromkeys(closings.closed_until(connection), "closed scores")
    edit = _Edit("indicator", d.indicators, d.dropped.indicators, served, filled, {})
    return _with_moves(connection, edit, {*filled, *served}, taken={*filled})


def _with_moves(connection: sa.Connection, edit: _Edit, held: set[str], taken: set[str]) -> _Edit:
    """Names in `held` have something to move, and those in `taken` can receive nothing."""
    # A file from before a rename has no `renamed_from`, and going back to it brings the former name back.
    gone = sorted(held - {*edit.defined, *edit.dropped})
    wanted = [(old, new) for new, entry in edit.defined.items() for old in entry.renamed_from if old in held]
    wanted += [(old, new) for old in gone for new in names.former(connection, edit.kind, old) if new in edit.defined]
    moves: dict[str, str] = {}
    for old, new in wanted:
        reused = old in edit.defined and new in edit.served  # the line is an old one, and the name now another's
        if not reused and old not in moves and new not in {*taken, *moves.values()}:
            moves[old] = new
    return replace(edit, moves=moves)


def _rename_table(connection: sa.Connection, old: str, new: str) -> None:
    """Each generation keeps its fingerprint, by which the store knows the file that it came from."""
    names.move(connection, "table", old, new)
    for generation in generations.every(connection):
        renamed = replace(
            generation,
            document=generations.document_of(with_tables_exchanged(generation.definitions, old, new)),
            streams={exchanged(table, old, new): stream for table, stream in generation.streams.items()},
        )
        generations.rewrite(connection, renamed)
        if generation.state in ("served", "building"):
            _keep_builds(connection, generation, renamed)


def _keep_builds(connection: sa.Connection, before: Generation, after: Generation) -> None:
    """A table's name is in a plan's fingerprint but in none of its deltas, so nothing need be scored anew."""
    for source, number in before.builds.items():
        same = builds.builds.update().filter_by(id=number, plan=before.plan(source).fingerprint)
        connection.execute(same.values(plan=after.plan(source).fingerprint))
