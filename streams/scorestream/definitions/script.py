"""A Python function that expressions call as `script('name')`."""

import hashlib
import importlib.util
import symtable
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from scorestream.definitions.base import Model
from scorestream.definitions.problems import Report
from scorestream.definitions.values import Names
from scorestream.errors import ScorestreamError
from scorestream.expressions.tree import Type
from scorestream.suggest import did_you_mean


class Script(Model):
    function: str  # module:function or file.py:function
    fields: Names = ()
    returns: Type = "text"
    reads_period: bool = False

    # The loader fills these in, so that an edited script changes the definitions.
    folder: str | None = None  # of the definitions file, absolute; modules are looked for there first
    path: str | None = None  # the source file, absolute
    digest: str | None = None  # SHA-256 of that file

    @property
    def module(self) -> str | None:
        """The module to import, or None where the definitions name a file."""
        place = self.function.rpartition(":")[0]
        return None if place.endswith(".py") else place

    @property
    def function_name(self) -> str:
        return self.function.rpartition(":")[2]

    def located(self, folder: Path, report: Report) -> "Script":
        """With its place and digest filled in. The source is read but not run."""
        for key in ("folder", "path", "digest"):
            if getattr(self, key) is not None:
                report.error("is not a setting: it follows from 'function'", key)
        with report.trying("function"):
            place = self.function.rpartition(":")[0]
            if not place or not self.function_name.isidentifier():
                raise ScorestreamError("expected file.py:function or module:function")
            folder = folder.resolve()
            path = (folder / place).resolve() if self.module is None else _find_module(place, folder)
            digest = hashlib.sha256(_source_with(self.function_name, path)).hexdigest()
            return self.model_copy(update={"folder": str(folder), "path": str(path), "digest": digest})
        return self


def _find_module(name: str, folder: Path) -> Path:
    """Walks down the packages by their paths, since `find_spec` on a dotted name would run them."""
    top, *rest = name.split(".")
    importlib.invalidate_caches()
    spec = PathFinder.find_spec(top, [str(folder), *sys.path])
    if spec is None and top.isidentifier():
        with suppress(ValueError):  # for __main__
            spec = importlib.util.find_spec(top)
    for part in rest:
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations or ())) if spec else None
    if spec is None or spec.origin is None or not spec.origin.endswith(".py"):
        raise ScorestreamError(f"no Python source for the module {name!r}, beside the definitions or installed")
    return Path(spec.origin).resolve()


def _source_with(function: str, path: Path) -> bytes:
    try:
        source = path.read_bytes()
        module = symtable.symtable(importlib.util.decode_source(source), str(path), "exec")
    except OSError as error:
        hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*.py")))
        raise ScorestreamError(f"cannot read {path}: {error.strerror}{hint}") from None
    except (SyntaxError, ValueError) as error:
        raise ScorestreamError(f"{path} is not valid Python: {error}") from None
    names = [symbol.get_name() for symbol in module.get_symbols() if symbol.is_assigned() or symbol.is_imported()]
    if function not in names:
        raise ScorestreamError(f"{path} defines no {function!r}{did_you_mean(function, names)}")
    return source
