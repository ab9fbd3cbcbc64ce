"""The limits on messages, the causes for which they are rejected, and the notes that reading gives a table."""

from collections.abc import Iterable

from scorestream.clock import DAY, MINUTE

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 1024  # the JSON parser's own
MAX_FIELDS = 2000  # under `keep: all`
MAX_AHEAD = 2 * DAY  # more than any mistake of zone
MAX_SKEW = 5 * MINUTE  # between two clocks that are both right

TOO_LARGE = "too large"
NOT_JSON = "not a JSON object"
UNSUPPORTED = "unsupported format"
RAGGED_ROW = "row does not fit the header"
NO_SCHEMA = "unreadable schema"
BAD_ENVELOPE = "unreadable envelope"
NO_KEY = "no key"
NO_TIME = "no time"
FUTURE = "dated in the future"
MISFIT = "value does not fit its type"
NO_UNIT = "time without a unit"
AMBIGUOUS_DATE = "ambiguous date"
AMBIGUOUS_NUMBER = "ambiguous number"

# A setting would let these be read, so a file that has them is better stopped than loaded in part.
AMBIGUOUS = frozenset({AMBIGUOUS_DATE, AMBIGUOUS_NUMBER})

AHEAD_NOTE = (
    "some changes are dated more than five minutes after their messages were sent, and count from the sending; "
    "if the feed writes local times, set the table's timezone"
)


class Unreadable(Exception):
    """One message's fault, with the reason. Any other fault is a `ScorestreamError`, and rejects nothing."""


class Faults(dict[int, tuple[str, str]]):
    """The first cause and reason found for each rejected message, by its index in the batch."""

    def __init__(self) -> None:
        super().__init__()
        self.bad_values: dict[int, tuple[str, str]] = {}  # likewise, for messages that count all the same

    def add_bad_value(self, index: int, cause: str, reason: str) -> None:
        """An ambiguity goes before other causes, since it stops a file."""
        if index not in self.bad_values or (cause in AMBIGUOUS and self.bad_values[index][0] not in AMBIGUOUS):
            self.bad_values[index] = (cause, reason)

    def add(self, index: int, cause: str, reason: str) -> None:
        self.setdefault(index, (cause, reason))

    def add_all(self, indexes: Iterable[int], cause: str, reason: str) -> None:
        for index in indexes:
            self.add(index, cause, reason)


def shown(text: str) -> str:
    """A user's value as a reason may quote it: short, and with no control character."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def too_large_reason(size: int) -> str:
    return f"it has {size:,} bytes, and the limit is {MAX_BYTES:,}"


def missing_note(field: str) -> str:
    return (
        f"the schema or header of some changes lacks the field '{field}', so it is unknown in the records that had "
        "it and empty in the others; if it has another name now, see the table's `renamed`"
    )


def unknown_parent_note(field: str) -> str:
    return f"some changes have a value of '{field}' that cannot be read, so a rollup may miss their records"


def unknown_creation_note(field: str) -> str:
    return (
        f"some changes have a value of '{field}' that cannot be read; a record that has no other is missing from "
        "the periods before its first change"
    )


def vanished_note(field: str) -> str:
    return (
        f"the feed always had the field '{field}' and now lacks it, so it is read as empty; "
        "if it has another name now, see the table's `renamed`"
    )
