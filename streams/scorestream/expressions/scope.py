"""What an expression's names mean, and the settings that its time functions follow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import time

from scorestream.errors import ScorestreamError
from scorestream.expressions.calendars import Calendar
from scorestream.expressions.tree import Field, Type


class ExpressionError(ScorestreamError):
    """An expression or encoded query that cannot be honoured. The text names the term and the reason."""


@dataclass(frozen=True)
class Script:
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
    changes_of: str | None = None
    scripts: Mapping[str, Script] = field(default_factory=dict)
    table_timezone: str = "UTC"  # of the bare times in encoded queries, which are written as the table stores them

    def previous(self, term: str, current: Field) -> Field:
        """The field as it was in the version before the change."""
        self.need_changes(term)
        if current.via or current.previous:
            raise ExpressionError(f"{term} takes a field of the source's own table")
        return replace(current, previous=True)

    def need_changes(self, term: str) -> None:
        if self.changes_of is None:
            raise ExpressionError(f"{term} needs a source that counts changes: give the source `changes_of: FIELD`")


PLAIN = Scope()
