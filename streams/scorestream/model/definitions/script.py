"""Models the `scripts` section, and finds the source of each Python function that it names."""

import hashlib
import importlib.util
import symtable
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from pydantic import Field

from scorestream.errors import ScorestreamError
from scorestream.model.definitions.problems import CheckReport
from scorestream.model.definitions.values import Model, Names
from scorestream.model.expressions.tree import Type
from scorestream.suggest import did_you_mean

# Where the loader found each script. It is no part of the definitions, which are the same in every checkout.
_FOLDERS: dict[tuple[str, str | None], str] = {}


class Script(Model):
    function: str  # module:function or file.py:function
    fields: Names = ()
    returns: Type = "text"
    reads_period: bool = False

    # The loader fills these in. So an edited script changes the definitions, and older ones still run their own.
    source: str | None = Field(None, repr=False)  # the text of its file
    digest: str | None = None  # SHA-256 of that text

    @property
    def folder(self) -> str | None:
        """That of the definitions file, if this process has loaded it. The script's imports are looked for there."""
        return _FOLDERS.get((self.function, self.digest))

    @property
    def module(self) -> str | None:
        """The module to import, or None where the definitions name a file."""
        module = self.function.rpartition(":")[0]
        return None if module.endswith(".py") else module

    @property
    def function_name(self) -> str:
        return self.function.rpartition(":")[2]

    def located(self, folder: Path, report: CheckReport) -> "Script":
        """With its source and digest filled in. The source is read but not run."""
        for key in ("source", "digest"):
            if getattr(self, key) is not None:
                report.error("is not a setting: it follows from 'function'", key)
        with report.trying("function"):
            module = self.function.rpartition(":")[0]
            if not module or not self.function_name.isidentifier():
                raise ScorestreamError("expected file.py:function or module:function")
            folder = folder.resolve()
            path = (folder / module).resolve() if self.module is None else _find_module(module, folder)
            source = _source_with(self.function_name, path)
            digest = hashlib.sha256(source.encode()).hexdigest()
            _FOLDERS[self.function, digest] = str(folder)
            return self.model_copy(update={"source": source, "digest": digest})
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


def _source_with(function: str, path: Path) -> str:
    try:
        source = importlib.util.decode_source(path.read_bytes())
        module = symtable.symtable(source, str(path), "exec")
    except OSError as error:
        hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*.py")))
        raise ScorestreamError(f"cannot read {path}: {error.strerror}{hint}") from None
    except (SyntaxError, ValueError) as error:
        raise ScorestreamError(f"{path} is not valid Python: {error}") from None
    names = [symbol.get_name() for symbol in module.get_symbols() if symbol.is_assigned() or symbol.is_imported()]
    if function not in names:
        raise ScorestreamError(f"{path} defines no {function!r}{did_you_mean(function, names)}")
    return source
