"""The flags that every command takes, before or after its name, and the options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from scorestream.query.snapshot import Reader, Snapshot
    from scorestream.settings import Settings

_given: dict[str, str] = {}

FilesArgument = Annotated[list[str], typer.Argument(metavar="FILE...", help="Exports or dumps; - is standard input.")]
TableOption = Annotated[str | None, typer.Option(metavar="NAME", help="The files' table, if there are several.")]
Revert = Annotated[bool, typer.Option("--revert", help="Go back to definitions that newer ones replaced.")]

Period = Annotated[str, typer.Option("--period", metavar="DATE", help="The period, or a day or time within it.")]
Elements = Annotated[
    list[str] | None,
    typer.Option("--element", metavar="BREAKDOWN=VALUE", help="Only this element, by its value or label."),
]
Domains = Annotated[
    list[str] | None, typer.Option("--domain", metavar="NAME", help="Only this domain and those below.")
]
Children = Annotated[bool, typer.Option("--children", help="An element includes those below it.")]
Frequency = Annotated[
    str | None, typer.Option("--frequency", metavar="NAME", help="As if the source were weekly, monthly and so on.")
]
Zone = Annotated[str | None, typer.Option("--timezone", metavar="ZONE", help="As if the source had this time zone.")]
Current = Annotated[bool, typer.Option("--current", help="Closed periods with all that has changed since.")]
AsReported = Annotated[str | None, typer.Option("--as-reported", metavar="TIME", help="As it stood at that time.")]


def current_settings(**overrides: Any) -> "Settings":
    """The settings of this command line. `overrides` are a command's own flags; those that are None are left out.

    Logging is set up to match.
    """
    from scorestream.logs import set_up_logging
    from scorestream.settings import load_settings

    settings = load_settings(**_given | {field: value for field, value in overrides.items() if value is not None})
    set_up_logging(settings.log_level, settings.log_format)
    return settings


def shared_flags() -> list[Any]:
    """Options to add to a command. Their values are remembered here, and not passed to its function."""
    app = typer.Typer(add_completion=False)

    @app.command()
    def declare(
        config: str | None = _flag("FILE", "The definitions (default: scorestream.yaml)."),
        store: str | None = _flag("URL", "The database (default: SQLite, beside the definitions)."),
        brokers: str | None = _flag("HOST:PORT", "Kafka's bootstrap servers (default: 127.0.0.1:9092)."),
        name: str | None = _flag("TEXT", "The prefix of our topics and groups (default: scorestream)."),
        http: str | None = _flag("HOST:PORT", "Where pages, API and metrics are served (default: 127.0.0.1:8420)."),
        log_level: str | None = _flag("LEVEL", "debug, info, warning or error (default: info)."),
    ) -> None:
        """Never run: Typer makes options only from a signature."""

    return list(typer.main.get_command(app).params)


def forget_flags() -> None:
    _given.clear()


def _flag(metavar: str, text: str) -> Any:
    return typer.Option(None, metavar=metavar, help=text, show_default=False, expose_value=False, callback=_remember)


def _remember(parameter: typer.CallbackParam, value: str | None) -> None:
    if value is not None and parameter.name:
        _given[parameter.name] = value


def actor() -> str | None:
    """Who runs the command, for a log."""
    import getpass

    try:
        return getpass.getuser()
    except (OSError, KeyError):  # as in a container, whose user may have no name
        return None


@contextmanager
def store_reader(settings: "Settings | None" = None) -> Iterator["Reader"]:
    """A reader of this command line's store, which must exist."""
    from scorestream.clock import system_clock
    from scorestream.query.snapshot import Reader
    from scorestream.storage.database import Store

    with Store((settings or current_settings()).store_url, create=False) as store:
        yield Reader(store, system_clock)


@contextmanager
def reading() -> Iterator["Snapshot"]:
    """A snapshot for reading scores. It notes where the definitions file is not what the store serves."""
    from scorestream.cli.reading import opened

    with opened(current_settings()) as reader, reader.snapshot() as snapshot:
        yield snapshot
