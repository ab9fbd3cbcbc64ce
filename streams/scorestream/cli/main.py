"""The `scorestream` command. A subcommand is a module in `commands` or a feature, and imports its needs when run."""

import importlib
import io
import pkgutil
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from scorestream import features
from scorestream.cli import commands
from scorestream.cli.options import forget_flags, shared_flags
from scorestream.cli.tuning import tune_process
from scorestream.errors import ScorestreamError, UsageError


def build(only: str | None = None) -> Any:
    """The whole command tree, or the tree with just the subcommand `only` if there is one of that name."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None)
    app.callback()(_root)
    own = [found.name for found in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}.")]
    found = (*own, *features.modules("*_command"))
    modules = {module.rpartition(".")[2].removesuffix("_command").replace("_", "-"): module for module in found}
    for name in [only] if only in modules else sorted(modules):
        command = importlib.import_module(modules[name]).command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    tree = typer.main.get_command(app)
    _add_flags(tree, shared_flags())
    return tree


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs one command line and raises `SystemExit`: 0 done, 1 failed, 2 wrong usage."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if arguments is None:
        tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a locale's own encoding cannot hold every element
    forget_flags()
    try:
        build(only=words[0] if words else None).main(words, prog_name="scorestream")
    except ScorestreamError as error:
        from scorestream.logs import printable

        print(f"scorestream: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"scorestream {version('scorestream')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Live indicator scores and breakdowns from record changes on Kafka."""


def _add_flags(command: Any, flags: list[Any]) -> None:
    """A command's own flag of the same spelling wins."""
    taken = {spelling for parameter in command.params for spelling in parameter.opts}
    command.params += [flag for flag in flags if taken.isdisjoint(flag.opts)]
    if isinstance(command, TyperGroup):
        for subcommand in command.commands.values():
            _add_flags(subcommand, flags)
