from typing import Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.cli.output import Format, FormatOption, note, print_rows

_MET = {True: "yes", False: "no", None: None}


def command(
    indicator: Annotated[str | None, typer.Argument(help="Default: all.")] = None,
    first: Annotated[str | None, typer.Option("--from", metavar="DATE", help="Each period from this one on.")] = None,
    last: Annotated[
        str | None, typer.Option("--to", metavar="DATE", help="The last period (default: the last ended one).")
    ] = None,
    form: FormatOption = Format.table,
) -> None:
    """Print scores beside their targets. A positive gap is better than the target."""
    from scorestream.analytics.targets import Standing, standings
    from scorestream.cli.reading import opened

    with opened(current_settings()) as reader, reader.snapshot() as snapshot:
        found = standings(snapshot, indicator, first, last)
    if form == Format.table:
        rows = [(one.scores, one.period, one.value, one.target, one.gap, _MET[one.met], one.status) for one in found]
        print_rows(("scores", "period", "value", "target", "gap", "met", "status"), rows)
    else:
        columns = Standing._fields if form == Format.json else Standing._fields[:-1]
        print_rows(columns, [one[: len(columns)] for one in found], form)
    if form != Format.json:
        reasons = {one.scores: one for one in found if one.reason}
        for one in reasons.values():
            note(f"{one.scores} is {one.status} for {one.period}: {one.reason}")
    if not found:
        note("There is no target with a score in that range; targets are defined under 'targets'.")
