"""Which table a file is for."""

from pathlib import Path

from scorestream.definitions.model import Definitions
from scorestream.errors import UsageError
from scorestream.files.opening import name_of
from scorestream.suggest import did_you_mean


def pick_table(definitions: Definitions, given: str | None, path: str | Path) -> str:
    """The table that `--table` gives; else the only one, or the one that the file is named after."""
    tables = definitions.tables
    if given is not None:
        if given not in tables:
            raise UsageError(f"there is no table {given!r}{did_you_mean(given, tables) or _choice(definitions)}")
        return given
    stem = Path(path).name.partition(".")[0].casefold()
    fitting = [name for name in tables if len(tables) == 1 or name.casefold() == stem]
    if len(fitting) != 1:
        raise UsageError(f"say with --table which table {name_of(path)} is for{_choice(definitions)}")
    return fitting[0]


def _choice(definitions: Definitions) -> str:
    return f"; the definitions have {', '.join(definitions.tables) or 'none'}"
