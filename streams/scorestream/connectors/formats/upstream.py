"""Picks one table out of a topic that mixes several."""

import logging

import polars as pl

from scorestream.connectors.formats.documents import INDEX
from scorestream.connectors.formats.envelopes import ENVELOPES, ORIGIN
from scorestream.connectors.formats.faults import NO_KEY, Faults, shown
from scorestream.model.definitions.table import Table

log = logging.getLogger(__name__)


class UpstreamFilter:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._may_be_mistyped = True

    def keep(self, cells: pl.DataFrame, tombstones: pl.Series, faults: Faults) -> pl.DataFrame:
        """The changes that name the table or none. `tombstones` are the indexes of null values."""
        table = self._table
        if not table.upstream_table:
            return cells
        origins = cells[ORIGIN].fill_null("")
        unnamed = origins == ""
        ours = ("." + origins).str.to_lowercase().str.ends_with(f".{table.upstream_table}".lower())
        if self._may_be_mistyped and not unnamed.all():
            self._may_be_mistyped = False
            if not ours.any():
                others = ", ".join(shown(name) for name in origins.filter(~unnamed).unique().sort().head(5))
                log.warning("No change so far is of upstream_table %r; they are of %s", table.upstream_table, others)
        # Tables may share key values, so a tombstone that names none is not applied.
        # A database's feed has sent the deletion before it; elsewhere it may be the only word of one.
        stray = unnamed & cells[INDEX].is_in(tombstones.implode())
        if not ENVELOPES[table.envelope].nests and table.deletes == "apply":
            reason = "it is a tombstone that names no table, on a topic that mixes tables"
            faults.add_all(cells[INDEX].filter(stray), NO_KEY, reason)
        return cells.filter((ours | unnamed) & ~stray)
