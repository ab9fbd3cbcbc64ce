"""Which table a file is for."""

from pathlib import Path

from scorestream.connectors.files.kcat import topics_in, topics_of
from scorestream.connectors.files.opening import name_of, open_file
from scorestream.errors import UsageError
from scorestream.model.definitions.model import Definitions
from scorestream.suggest import did_you_mean


def pick_tables(definitions: Definitions, given: str | None, path: str | Path) -> list[str]:
    """As `pick_table`, but without `--table` a dump of several topics is for each table that reads one of them."""
    if given is None and len(definitions.tables) > 1 and Path(path).is_file():
        with open_file(path) as file:
            dumped = topics_in(file)
        if len(dumped) > 1 and (own := [n for n, table in definitions.tables.items() if topics_of(table, n, dumped)]):
            return own
    return [pick_table(definitions, given, path)]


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
