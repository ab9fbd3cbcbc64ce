"""Models the section `dashboards`: their tiles, and the reports that are mailed of them."""

from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field

from scorestream.model.definitions.schedule import Cron
from scorestream.model.definitions.values import Model, Names, listed, spelled
from scorestream.notices import Address, Channel

Show = Literal["figure", "line", "bars", "stacked", "leaderboard", "heat_map", "table", "records", "text"]
Compare = Literal["usual", "previous", "year", "none"]
FileFormat = Literal["html", "xlsx"]

_Elements = dict[str, Names]  # by breakdown, values or labels; an empty text is Unmatched


class Tile(Model):
    indicator: Names = ()
    show: Annotated[Show, spelled(get_args(Show), {"bar": "bars", "stacked trend": "stacked"})] | None = None
    by: Names = ()
    elements: _Elements = {}
    title: str | None = None
    text: str | None = None  # Markdown
    width: Literal["quarter", "third", "half", "full"] | None = None
    top: Annotated[int, Field(ge=1, le=1000)] | None = None
    sort: Literal["highest", "lowest"] | None = None
    fields: Names = ()  # of records

    @property
    def kind(self) -> Show:
        if self.show or self.text is not None:
            return self.show or "text"
        if len(self.indicator) > 1:
            return "table" if self.by else "line"
        return "heat_map" if len(self.by) > 1 else "bars" if self.by else "figure"


class Recipient(Model):
    address: Address
    elements: _Elements = {}
    domain: Names = ()


def _recipients(value: object) -> object:
    """An address stands for a recipient without filters."""
    some = listed(value)
    return [{"address": one} if isinstance(one, str) else one for one in some] if isinstance(some, list) else some


class MailedReport(Model):
    """At each time of the `schedule` the last ended period falls due. Without one, each does as it ends."""

    channel: Channel
    to: Annotated[tuple[Recipient, ...], BeforeValidator(_recipients), Field(min_length=1)]
    schedule: Cron | None = None
    frequency: str | None = None  # in place of the dashboard's
    attach: Annotated[tuple[FileFormat, ...], BeforeValidator(listed), Field(min_length=1)] = ("html",)
    subject: str | None = None
    text: str | None = None


class Dashboard(Model):
    tiles: Annotated[tuple[Tile, ...], Field(min_length=1, max_length=60)]
    title: str | None = None
    description: str | None = None
    frequency: str | None = None  # or the name of some shifts; by default that of the first indicator
    compare: Compare = "usual"
    periods: Annotated[int, Field(ge=2, le=400)] | None = None  # in a trend
    filters: Names = ()
    reports: dict[str, MailedReport] = {}

    @property
    def indicators(self) -> list[str]:
        return list(dict.fromkeys(name for tile in self.tiles for name in tile.indicator))
