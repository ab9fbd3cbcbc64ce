"""What a run may delete: its rule, worked out for the moment at which the run began."""

from typing import Any, NamedTuple, Protocol

from scorestream.clock import DAY, SECOND
from scorestream.model.definitions.cleaner import CleanerRule, Database
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.values import Model
from scorestream.query.retention import cutoffs_by

_SNAPSHOTS = 183 * DAY  # how long it keeps daily lists of records, which is the least age of versions


class RunSpec(Model):
    """Stored as JSON with each run, in the column `terms`."""

    rule: CleanerRule
    database: Database | None
    now: int
    floors: dict[str, int]  # each indicator's retention cutoff, which is the start of its first retained period

    @property
    def cutoff(self) -> int:
        """What is from before this instant is old enough."""
        return self.now - (self.rule.age * SECOND if self.rule.age else _SNAPSHOTS)


class Split(NamedTuple):
    chunks: list[Any]  # the bounds of each, fit for JSON
    position: Any = None  # where to go on; None at the end


class Cleanable(Protocol):
    """What a rule cleans. Both methods are brief, safe to repeat, and called from several threads at once."""

    def split(self, position: Any) -> Split:
        """The next chunks. The first call is given None."""

    def clean(self, bounds: Any, *, dry: bool) -> int:
        """Deletes what is due within a chunk just now, or with `dry` only counts it."""


def spec_of(d: Definitions, name: str, now: int) -> RunSpec:
    rule = d.cleaner.rules[name]
    cutoffs = cutoffs_by(d, rule, now)
    return RunSpec(rule=rule, database=d.cleaner.databases.get(rule.database or ""), now=now, floors=cutoffs)
