"""The `scorestream` command. Each module in `commands` is one subcommand, and imports what it needs when run."""

import importlib
import pkgutil
import sys

import typer

from scorestream.cli import commands
from scorestream.errors import ScorestreamError, UsageError


def build() -> typer.Typer:
    app = typer.Typer(
        help="Live indicator scores and breakdowns from record changes on Kafka.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for found in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{found.name}").command
        name = found.name.strip("_").replace("_", "-")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main() -> None:
    try:
        build()()
    except ScorestreamError as error:
        print(f"scorestream: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
