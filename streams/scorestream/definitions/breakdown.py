"""A breakdown: how records are sorted into elements, and what the elements are called."""

from decimal import Decimal

from scorestream.definitions.base import Model
from scorestream.definitions.limits import Limit
from scorestream.definitions.values import Names


class ElementTable(Model):
    """The records of `table` that meet the conditions are the allowed elements, each named by its key."""

    table: str
    label: str | None = None
    parent: str | None = None
    where: str | None = None
    query: str | None = None


class Breakdown(Model):
    value: str
    title: str | None = None
    description: str | None = None
    buckets: dict[str, tuple[Decimal | None, Decimal | None]] = {}  # label: start included, end excluded
    max_breakdown_elements: Limit | None = None
    elements: Names | None = None
    labels: dict[str, str] = {}
    parents: dict[str, str] = {}
    elements_from: ElementTable | None = None
    unmatched_label: str = "Unmatched"
