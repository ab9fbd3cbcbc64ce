"""What the oracle is given: changes, tables, sources and indicators. Instants are microseconds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

# The oracle notes each of these when it applies it, so that a test can tell which ones a set of worlds misses.
Rule = Enum(
    "Rule",
    """
    BY_POSITION TIME_RUNS_BACKWARDS LOG_STARTS_OVER SNAPSHOT_MOVED SNAPSHOT_KEEPS_ITS_TIME REDELIVERY TIE_ACROSS_LOGS
    TRUNCATE TOMBSTONE DATED_AHEAD COPY_DATED_AHEAD PLAIN_RECORD KEY_CHANGE ONE_UPDATE RESTATED
    DEFAULT_MILESTONE DECLARED_MILESTONE NO_MILESTONES MILESTONE_THROUGH_REFERENCE DATE_MILESTONE
    VERSION_REACHES_BACK PAST_A_LOAD VALUE_REACHES_BACK FIRST_VERSION_STANDS_IN HELD_AT_CREATION HELD_BY_DELETION
    HELD_BY_KEY_CHANGE UNDATED_REFERENCE UNDATED_DECIDED UNDATED_AT_THE_START UNDATED_LATER UNDATED_WITH_CREATED_AT
    BEFORE_THE_START BEFORE_A_REFERENCED_START DECIDED_BEFORE_THE_START
    UNREADABLE LACKING LACKING_FROM_THE_FIRST PLACEHOLDER PLACEHOLDER_FIRST STAYS_UNKNOWN
    UNKNOWN_READ UNKNOWN_RULED_OUT UNKNOWN_THROUGH_REFERENCE POSSIBLE_EVENT
    HISTORY_KEEPS_OWN_TIMES HISTORY_ACROSS_A_DELETION UNKNOWN_IN_THE_PAST CHILD_MOVED UNKNOWN_IN_A_CHILD UNDATED_CHILD
    """,
)
UNREADABLE = "a value that does not fit its type"
PLACEHOLDER = "Debezium's placeholder for a large value that did not change"
BOUNDS = frozenset({"period_start", "period_end", "as_of"})


@dataclass(frozen=True)
class Change:
    """Two are equal if they say the same, however they were delivered."""

    kind: str  # c(reate), u(pdate), r (a snapshot row), d(elete), t(runcate) or tombstone
    key: str | None
    at: int  # by updated_at, else the envelope, else the message or the load
    sequence: int | None = None  # the table's declared one
    row: dict = field(default_factory=dict)  # without what a partial update, a schema or a header leaves out
    log: int = field(default=0, compare=False)
    offset: int = field(default=0, compare=False)
    form: str = "record"  # a bare record, a database's event, or a file's row
    position: int | None = None
    sent: int | None = field(default=None, compare=False)  # the message's time, where that is not what dates it
    old_key: str | None = None  # on the version that a key change makes
    new_key: str | None = None  # on the deletion that it makes

    @property
    def is_version(self):
        return self.kind in ("c", "u", "r")


@dataclass(frozen=True)
class Term:
    """An expression as text for the product, as a function of a `Seen`, and as a tree for the rules that read one."""

    text: str
    of: Callable
    operator: str = ""  # name, AND, OR, NOT, a comparison's sign, COALESCE, or earlier (never after its operand)
    operands: tuple["Term", ...] = ()

    @cached_property
    def names(self):
        """The fields and period bounds that it reads."""
        return {self.text} if self.operator == "name" else set().union(*(term.names for term in self.operands))

    @cached_property
    def fields(self):
        return self.names - BOUNDS


@dataclass
class Table:
    fields: tuple[str, ...]
    changes: list[Change]
    created_at: str | None = None
    partial: bool = False
    deletes: bool = True
    references: dict[str, tuple[str, str]] = field(default_factory=dict)  # name: table and field
    updated_at: str | None = None
    sequence: str | None = None
    times: tuple[str, ...] = ()  # the fields that are dates or datetimes
    milestones: list[str] | None = None
    derived: dict = field(default_factory=dict)  # rollups by name, and history functions by their text
    applied: set[Rule] = field(default_factory=set)

    def note(self, rule, applies=True):
        if applies:
            self.applied.add(rule)


@dataclass
class Source:
    table: str
    conditions: list[Term]
    frequency: str = "daily"
    restated: bool = False
    changes_of: str | None = None


@dataclass
class Indicator:
    source: Source
    aggregate: str
    value: Term | None
    conditions: list[Term]

    @property
    def all_conditions(self):
        return self.source.conditions + self.conditions
