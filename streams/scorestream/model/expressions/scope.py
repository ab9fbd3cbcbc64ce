"""What the parsers share: the meaning of names, the settings of time, the limits on size, and their error."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import time
from itertools import islice

from scorestream.errors import ScorestreamError
from scorestream.model.expressions.calendars import Calendar
from scorestream.model.expressions.tree import Field, Node, Type, walk

MAX_LENGTH = 20_000
MAX_BRACKETS = 16
MAX_DEPTH = 50
MAX_BRANCHES = 200
MAX_TERMS = 20_000


class ExpressionError(ScorestreamError):
    """An expression or encoded query that cannot be honoured. The text names the term and the reason."""


@dataclass(frozen=True)
class ScriptSignature:
    """What `script('name')` reads and gives. `fields` are names as the resolver takes them, joined by dots."""

    fields: tuple[str, ...]
    type: Type
    reads_period: bool = False


def _as_text(parts: tuple[str, ...]) -> Field:
    return Field(".".join(parts), "text")


@dataclass(frozen=True)
class Scope:
    """`resolve` is given a name's parts: `caller.name` is `("caller", "name")` and `"a.b"` is `("a.b",)`.

    It answers with a text field for an undeclared name, and raises `ExpressionError` for one that cannot be read.
    """

    resolve: Callable[[tuple[str, ...]], Field] = _as_text
    timezone: str = "UTC"
    day_starts_at: time = time()
    week_starts_on: int = 0  # Monday is 0
    fiscal_year_starts_in: int = 1  # January is 1
    calendars: Mapping[str, Calendar] = field(default_factory=dict)
    has_versions: bool = False  # so that the history functions apply
    changes_of: str | None = None
    scripts: Mapping[str, ScriptSignature] | None = field(default_factory=dict)  # None where none may be called
    table_timezone: str = "UTC"  # of the bare times in encoded queries, which are written as the table stores them

    def previous(self, term: str, current: Field) -> Field:
        """The field as it was in the version before the change."""
        self.need_changes(term)
        if current.via or current.previous or current.is_derived:
            raise ExpressionError(f"{term} takes a field of the source's own table")
        return replace(current, previous=True)

    def need_changes(self, term: str) -> None:
        if self.changes_of is None:
            raise ExpressionError(f"{term} needs a source that counts changes: give the source `changes_of: FIELD`")


PLAIN = Scope()


def check_length(text: str) -> None:
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"it has {len(text):,} characters, and the limit is {MAX_LENGTH:,}")


def too_deep() -> ExpressionError:
    return ExpressionError(
        f"it is nested too deeply: the limits are {MAX_BRACKETS} brackets or CASEs, and {MAX_DEPTH} operations"
    )


def check_size(node: Node) -> Node:
    """BETWEEN, NULLIF and the like repeat their argument, so a short text can stand for a vast tree."""
    if next(islice(walk(node), MAX_TERMS, None), None) is not None:
        raise ExpressionError(f"written out in full it has more than {MAX_TERMS:,} terms")
    return node


def shorten(term: str, most: int = 100) -> str:
    """A term as a message shows it: on one line, and without control characters."""
    shown = "".join(character if character.isprintable() else " " for character in term[:most])
    return shown + "..." if len(term) > most else shown


def in_term(term: str, error: ExpressionError) -> str:
    return f"in `{shorten(term)}`: {shorten(str(error), 400)}"
