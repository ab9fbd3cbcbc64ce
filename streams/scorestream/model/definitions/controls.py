"""Models the `controls` section: controls and risks, and the templates of the indicators that watch them."""

from typing import Annotated, Literal

from pydantic import Field, FiniteFloat

from scorestream.model.definitions.schedule import Cron
from scorestream.model.definitions.values import Frequency, Model, Names
from scorestream.notices import Channel

LARGEST_BATCH = 10_000
LARGEST_SAMPLE = 1_000

Days = Annotated[int, Field(ge=0, le=3650)]


class RecordFilter(Model):
    where: str | None = None
    query: str | None = None


class EvidenceSample(Model):
    count: Annotated[int, Field(ge=0, le=LARGEST_SAMPLE)] = 20
    percentage: Annotated[float, Field(gt=0, le=100)] | None = None
    fields: Names = ()


class Template(RecordFilter):
    type: Literal["basic", "script", "score", "manual"] = "basic"
    title: str | None = None
    frequency: Frequency = "daily"
    target: FiniteFloat | None = None
    at_target: Literal["pass", "fail"] | None = None

    table: str | None = None
    entity: str | None = None
    percentage: RecordFilter | None = None
    sample: EvidenceSample = EvidenceSample()

    script: str | None = None

    indicator: str | None = None
    breakdown: str | None = None
    period: Literal["last", "current"] = "last"

    owner: str | None = None
    due_days: Days = 7
    instructions: str | None = None


class ItemRecords(RecordFilter):
    """One item for each record that meets the condition. The other three are expressions."""

    table: str
    entity: str | None = None
    title: str | None = None
    owner: str | None = None


class Item(Model):
    kind: Literal["control", "risk"] = "control"
    title: str | None = None
    owner: str | None = None
    entity: str | None = None
    records: ItemRecords | None = None
    templates: Annotated[Names, Field(min_length=1)]


class Reminders(Model):
    channel: Channel
    days_before: Days = 2
    days_overdue: Days = 0


class Controls(Model):
    schedule: Cron | None = "0 2 * * *"
    close_issues_on_pass: bool = False
    min_batch_size: Annotated[int, Field(ge=1, le=LARGEST_BATCH)] = 500
    max_batches: Annotated[int, Field(ge=1)] = 20
    max_open_tasks: Annotated[int, Field(ge=1)] = 10_000
    hooks: Names = ()
    reminders: Reminders | None = None
    templates: dict[str, Template] = {}
    items: dict[str, Item] = {}
