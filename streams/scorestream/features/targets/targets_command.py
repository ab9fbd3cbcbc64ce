"""`scorestream targets`."""

from typing import Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.cli.output import Figure, Format, FormatOption, note, print_rows, rounded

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
    from scorestream.cli.reading import opened
    from scorestream.features.targets.targets import Standing, standings
    from scorestream.query.notes import notes

    with opened(current_settings()) as reader, reader.snapshot() as snapshot:
        found = standings(snapshot, indicator, first, last)
        remarks = {name: notes(snapshot, name, in_full=True) for name in dict.fromkeys(one.indicator for one in found)}
    if form == Format.table:
        rows = [
            (one.scores, one.period, *_apart(one.value, one.target), one.gap, _MET[one.met], one.status)
            for one in found
        ]
        print_rows(("scores", "period", "value", "target", "gap", "met", "status"), rows)
    elif form == Format.csv:
        print_rows(Standing._fields[:-1], [one[:-1] for one in found], form)
    else:
        print_rows((*Standing._fields, "notes"), [(*one, remarks[one.indicator]) for one in found], form)
    if form != Format.json:
        reasons = {one.scores: one for one in found if one.reason}
        for one in reasons.values():
            note(f"{one.scores} is {one.status} for {one.period}: {one.reason}")
    note(*dict.fromkeys(line for lines in remarks.values() for line in lines))
    if not found:
        note("There is no target with a score in that range; targets are defined under 'targets'.")


def _apart(value: float | None, target: float | None) -> tuple[object, object]:
    """With all their digits if they differ and a table would show them as the same."""
    if value is None or target is None or value == target or rounded(value) != rounded(target):
        return value, target
    return Figure(f"{value:,}"), Figure(f"{target:,}")
