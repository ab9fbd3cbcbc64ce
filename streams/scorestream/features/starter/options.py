"""The options that `init` and `open` share."""

from enum import StrEnum
from typing import Annotated

import typer


class DateOrder(StrEnum):
    dmy = "dmy"
    mdy = "mdy"
    ymd = "ymd"


EncodingOption = Annotated[str, typer.Option(metavar="NAME", help="Of CSV files, such as windows-1252.")]
DateOrderOption = Annotated[DateOrder | None, typer.Option(help="How to read 5/3/2026, if the sample leaves it open.")]
