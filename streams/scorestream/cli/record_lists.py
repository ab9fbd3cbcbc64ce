"""What the commands `records`, `why` and `words` share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from scorestream.cli.options import current_settings

if TYPE_CHECKING:
    from scorestream.query.snapshot import Snapshot

Period = Annotated[str, typer.Option("--period", metavar="DATE", help="The period, or a day or time within it.")]
Elements = Annotated[list[str] | None, typer.Option("--element", metavar="BREAKDOWN=VALUE", help="Only this element.")]
Domains = Annotated[
    list[str] | None, typer.Option("--domain", metavar="NAME", help="Only this domain and those below.")
]
Children = Annotated[bool, typer.Option("--children", help="An element includes those below it.")]


@contextmanager
def reading() -> Iterator["Snapshot"]:
    from scorestream.cli.reading import opened

    with opened(current_settings()) as reader, reader.snapshot() as snapshot:
        yield snapshot
