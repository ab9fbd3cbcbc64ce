"""The `scorestream` command. A subcommand is a module in `commands` or a feature, and imports its needs when run."""

import atexit
import ctypes
import gc
import importlib
import io
import os
import pkgutil
import platform
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from scorestream import features
from scorestream.cli import commands
from scorestream.cli.options import forget_flags, shared_flags
from scorestream.errors import ScorestreamError, UsageError

# The next batch needs the same memory a moment later, so neither allocator hands it back at once. That of Polars gets
# one pool, since each thread's would keep its own peak. With one pool in glibc, librdkafka's threads wait for its lock.
_POLARS_ALLOCATOR = "narenas:1,oversize_threshold:0,dirty_decay_ms:1000,muzzy_decay_ms:0"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_GLIBC_ALLOCATOR = {_M_MMAP_THRESHOLD: 32 << 20, _M_TRIM_THRESHOLD: 16 << 20}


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


def tune_process() -> None:
    """Call it before Polars and NumPy are imported."""
    # Imports and batches make many objects and no cycles, so collecting is in vain both while they live and at exit.
    # In return, nothing large may be left in a cycle: it could stay for thousands of requests.
    gc.set_threshold(300_000)
    atexit.register(gc.freeze)
    # NumPy and SciPy each start a thread a core, which spins for a while. Our matrices are too small to need them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # looking for them reads every installed package's metadata
    os.environ.setdefault("_RJEM_MALLOC_CONF", _POLARS_ALLOCATOR)
    if platform.libc_ver()[0] == "glibc":
        for option, value in _GLIBC_ALLOCATOR.items():
            ctypes.CDLL(None).mallopt(option, value)
