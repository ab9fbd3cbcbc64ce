"""Takes what erased records gave out of the closed scores. The values stay, under elements such as `(erased 3)`."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import polars as pl

from scorestream.engine.plan import dimension, plan_source
from scorestream.errors import UsageError
from scorestream.features.cleaner.leftovers import ERASED, held_by_no_record, new_names
from scorestream.model.definitions.names import columns_in
from scorestream.model.definitions.resolve import breakdown_element
from scorestream.model.expressions.tree import Constant, walk
from scorestream.query.closed.stored import at_closing, block_frame, closings_of, packed
from scorestream.query.scores import periods_of, rests_on, sources_of
from scorestream.query.snapshot import Reader, Snapshot
from scorestream.storage import closings
from scorestream.storage.closings import ANY_OTHER_DOMAIN, Block, Closed

_DOMAIN = ""  # stands for the domains, among the breakdowns


def clear_closed_scores(reader: Reader, table: str) -> None:
    """For when the served generation no longer has the table's erased records. It is safe to repeat."""
    while True:
        with reader.snapshot() as snapshot:
            every = [one for name in snapshot.definitions.indicators for one in closings_of(snapshot, name)]
            if not (gone := _leftovers(snapshot, every, table)):
                return
            with reader.store.write() as connection:
                if closings.revision(connection) != snapshot.closings_revision:
                    continue
                names = new_names(connection, set().union(*gone.values()))
                for closed, block in ((one, block) for one in every for block in one.blocks):
                    theirs = {
                        name: {element: names[element] for element in gone.get((closed.closing, name), ())}
                        for name in (_DOMAIN, *block.breakdowns)
                    }
                    if renamed := _renamed(snapshot, block, theirs):
                        closings.remove_block(connection, block)
                        closings.add_blocks(connection, closed.closing, closed.name, [renamed])
                reason = f"{len(names):,} element{'s' * (len(names) != 1)} renamed, which no record has any more"
                closings.enter(connection, snapshot.now, "erasure", reason=reason)
                return


def _leftovers(snapshot: Snapshot, every: list[Closed], table: str) -> dict[tuple[int, str], set[str]]:
    """By closing and breakdown, the elements that the table may have given and that nothing gives any more."""
    elements: dict[tuple[int, str], set[str]] = defaultdict(set)
    readers: dict[tuple[int, str], list[Closed]] = defaultdict(list)
    fields: dict[tuple[int, str], set[str]] = defaultdict(set)
    for closed in every:
        past = at_closing(snapshot, closed.closing)
        for name in {name for block in closed.blocks for name in (_DOMAIN, *block.breakdowns)}:
            if read := _fields(past, closed.name, name, table):
                fields[closed.closing, name] |= read
                readers[closed.closing, name].append(closed)
                elements[closed.closing, name].update(_elements(past, closed, name))
    unheld = {}
    for names in set(map(frozenset, fields.values())):
        theirs = set().union(*(elements[key] for key in fields if fields[key] == names))
        unheld[names] = held_by_no_record(snapshot.connection, theirs, names)
    found = {}
    for (closing, name), theirs in elements.items():
        theirs &= unheld[frozenset(fields[closing, name])]
        for closed in readers[closing, name] if name != _DOMAIN else ():
            if theirs:
                theirs -= _still_given(at_closing(snapshot, closing), closed, name)
        if theirs:
            found[closing, name] = theirs
    return found


def _fields(past: Snapshot, indicator: str, breakdown: str, table: str) -> set[str]:
    """Those from which the indicator's elements come. Empty unless one is the table's."""
    d, read = past.definitions, set[tuple[str, str]]()
    for source in sources_of(d, indicator):
        own = d.sources[source].table
        if breakdown == _DOMAIN:
            read |= {(own, domain) for domain in [d.tables[own].domain] if domain}
        elif breakdown in past.generation.plan(source).elements:
            read.update(columns_in(d.tables, own, breakdown_element(d, breakdown, source)))
    return {name for _, name in read} if any(owner == table for owner, _ in read) else set()


def _elements(past: Snapshot, closed: Closed, breakdown: str) -> set[str]:
    """But for those that the definitions name, and those that have been renamed before."""
    d, found = past.definitions, set[str]()
    if breakdown == _DOMAIN:
        found = {block.domain for block in closed.blocks} - {"", ANY_OTHER_DOMAIN, d.domains.aggregate}
        found -= {*d.domains.hierarchy, *d.domains.hierarchy.values()}
    else:
        for block in closed.blocks:
            if breakdown in block.breakdowns and (cells := block_frame(past, block).cells) is not None:
                found.update(cells[dimension(breakdown)].drop_nulls().unique())
        found -= {*d.breakdowns[breakdown].fixed_elements, "true", "false"}
        for plan in map(past.generation.plan, sources_of(d, closed.name)):
            nodes = walk(plan.elements[breakdown]) if breakdown in plan.elements else ()
            found -= {str(node.value) for node in nodes if isinstance(node, Constant) and node.type == "text"}
    return {element for element in found if not ERASED.fullmatch(element)}


def _still_given(past: Snapshot, closed: Closed, breakdown: str) -> set[str]:
    """The elements that the records which are left had in the closed periods. A computed element is in no field."""
    d, own, found = past.definitions, periods_of(past.definitions, closed.name), set[str]()
    since = min((own.start(block.window.start) for block in closed.blocks if block.reported), default=closed.until)
    for name in rests_on(d, closed.name):
        if (source := d.indicators[name].source) and breakdown in d.indicators[name].breakdowns:
            plan = plan_source(d, source, {name: [(breakdown,)]})
            window = range(plan.periods.holding(since), plan.periods.holding(closed.until - 1) + 1)
            with suppress(UsageError):
                given = past.computed_deltas(plan, window)[dimension(breakdown)]
                found.update((given.explode(empty_as_null=False) if given.dtype == pl.List else given).unique())
    return found


def _renamed(
    snapshot: Snapshot, block: Block, names: dict[str, dict[str, str]]
) -> tuple[Block, closings.Frames] | None:
    """None if the block has none of the elements."""
    if not any(names.values()):
        return None
    frame, domain = block_frame(snapshot, block), names[_DOMAIN].get(block.domain, block.domain)
    columns = [pl.col(dimension(name)).replace(names[name]) for name in block.breakdowns if names[name]]
    cells = None if frame.cells is None else frame.cells.with_columns(columns)
    if domain == block.domain and (cells is None or frame.cells is None or cells.equals(frame.cells)):
        return None
    return block._replace(domain=domain), packed(replace(frame, cells=cells))
