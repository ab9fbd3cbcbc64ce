"""`scorestream test`."""

from pathlib import Path
from typing import Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.errors import UsageError

_MOST_LINES = 30  # for each case


def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Files of cases (default: scorestream.tests.yaml)."),
    ] = None,
    only: Annotated[str, typer.Option(metavar="TEXT", help="Only the cases with this in their name.")] = "",
) -> None:
    """Score small cases in a scratch store, and fail if a score is not the expected one."""
    from scorestream.features.definition_tests.cases import cases_beside, read_cases
    from scorestream.features.definition_tests.running import run_case
    from scorestream.logs import printable
    from scorestream.model.definitions.load import load

    config = current_settings().config
    definitions, paths = load(config), files or [cases_beside(config)]
    if missing := [path for path in paths if not path.exists()]:
        raise UsageError(f"there is no file {missing[0]}; docs/guides/testing.md shows how to write one")
    cases = [case for path in paths for case in read_cases(path, definitions) if only.lower() in case.name.lower()]
    if not cases:
        raise UsageError(
            f"there is no case{f' with {only!r} in its name' * bool(only)} in {', '.join(map(str, paths))}"
        )
    failed = 0
    for case in cases:
        lines = run_case(definitions, case)
        failed += bool(lines)
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES:] = [f"and {len(lines) - _MOST_LINES:,} more"]
        print(
            f"{'FAIL' if lines else 'ok  '}  {printable(case.name)}", *map(printable, lines), sep="\n      ", flush=True
        )
    print(f"{len(cases) - failed} of {len(cases)} case{'s' * (len(cases) != 1)} passed")
    if failed:
        raise typer.Exit(1)
