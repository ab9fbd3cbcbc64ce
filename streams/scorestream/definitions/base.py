"""What all parts of the definitions share."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict

from scorestream.definitions.problems import Keys, Report
from scorestream.expressions.tree import Node

if TYPE_CHECKING:
    from scorestream.definitions.model import Definitions


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Entry(Model):
    """A top-level section of the definitions, or one named item of it.

    To add a section, subclass this in a file of its own and give `Definitions` a field of that type, or a dict of
    them. Import `Definitions` there only for type checking. `indicator.py` is an example.
    """

    def check(self, d: "Definitions", name: str, report: Report) -> None:
        """Reports what is wrong beyond the shape. Other entries may be wrong too."""

    def reads(self, d: "Definitions", name: str) -> Iterable[tuple[str, Node]]:
        """Pairs of a table and an expression or field read from it, so that the table keeps those fields."""
        return ()


def entries(d: "Definitions") -> Iterator[tuple[Keys, Entry]]:
    for section in type(d).model_fields:
        value = getattr(d, section)
        if isinstance(value, Entry):
            yield (section,), value
        elif isinstance(value, dict):
            yield from (((section, name), entry) for name, entry in value.items() if isinstance(entry, Entry))
