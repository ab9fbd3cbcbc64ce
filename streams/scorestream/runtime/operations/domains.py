"""Finds the domains that access can be limited to."""

from scorestream.pipeline.materialize.scope import domains_of
from scorestream.query.snapshot import Snapshot


def known_domains(snapshot: Snapshot) -> set[str]:
    """Those that the definitions name, and those that an indicator has scores for."""
    d = snapshot.definitions
    named = {*d.domains.hierarchy, *d.domains.hierarchy.values(), d.domains.aggregate}
    return {name for name in named if name}.union(*(domains_of(snapshot, name) for name in d.indicators))
