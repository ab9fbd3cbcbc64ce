"""What happens inside a script's worker process."""

import ctypes
import importlib.util
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, ConfigDict, Field, FiniteFloat, JsonValue, TypeAdapter, ValidationError

TURN = 0.05  # seconds after which no further call of a batch is begun, so that one deadline serves for each call

_LONGEST_ERROR = 500
_Text = Annotated[str, Field(min_length=0)]  # a constraint makes pydantic refuse what is not Unicode
_TYPES: dict[str | None, Any] = {
    None: JsonValue,
    "text": _Text,
    "integer": Annotated[int, Field(ge=-(2**63), lt=2**63)],
    "decimal": Annotated[Decimal, Field(gt=-(10**28), lt=10**28)],
    "float": FiniteFloat,
    "boolean": bool,
    "date": date,
    "datetime": Annotated[
        datetime, AfterValidator(lambda at: at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC))
    ],
    "duration": Annotated[timedelta, Field(gt=timedelta(days=-(10**8)), lt=timedelta(days=10**8))],
    "list": Annotated[list[_Text | None], AfterValidator(lambda items: list(filter(None, items)))],
}


class ScriptResult(NamedTuple):
    value: Any = None
    error: str | None = None


class Code(NamedTuple):
    """A function and the text of its file, which is never read again."""

    source: str
    function: str
    module: str | None  # its name, if it is imported rather than named as a file
    file: str
    folder: str | None
    returns: str | None


class _Loaded:
    calling: ctypes.c_longlong  # shared with the parent: the position in the batch of the call under way
    function: Callable[..., object]
    result: TypeAdapter[Any]
    file: str


def start(calling: ctypes.c_longlong) -> None:
    _Loaded.calling = calling
    if sys.platform != "win32":
        os.setsid()  # so that what the script starts is stopped with it
    os.dup2(2, 1)  # stdout is for results
    sys.stdout = sys.stderr
    threading.Thread(target=_end_with_parent, daemon=True).start()


def load(code: Code) -> str | None:
    """Why it cannot be loaded, if so."""
    _Loaded.file = code.file
    try:
        spec = ModuleSpec("_scorestream_script", None, origin=code.file)
        if code.folder:
            _Loaded.file = str(Path(code.folder, code.file))
            sys.path[:0] = [code.folder] if code.module else [str(Path(_Loaded.file).parent), code.folder]
        if code.module:
            spec = importlib.util.find_spec(code.module) or ModuleSpec(code.module, None)  # its file may be gone
            _Loaded.file = spec.origin or _Loaded.file
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        module.__file__ = _Loaded.file
        exec(compile(code.source, _Loaded.file, "exec"), vars(module))
        _Loaded.function = getattr(module, code.function)
    except BaseException as error:
        return _described(error)
    config = ConfigDict(coerce_numbers_to_str=code.returns is not None)
    _Loaded.result = TypeAdapter(_TYPES[code.returns] | None, config=config)
    return None if callable(_Loaded.function) else f"{code.function!r} is not a function"


def call(calls: Sequence[Sequence[object]], timeout: float) -> list[tuple[Any, str | None]]:
    """The outcomes of at least the first call."""
    outcomes, began = [], time.monotonic()
    before = began
    for position, arguments in enumerate(calls):
        _Loaded.calling.value = position
        outcome = _outcome(arguments)
        now = time.monotonic()
        outcomes.append(outcome if now - before <= timeout else (None, too_slow(timeout)))
        before = now
        if now - began > TURN:
            break
    return outcomes


def too_slow(timeout: float) -> str:
    return f"it took more than {timeout:g} s (script_timeout)"


def _outcome(arguments: Sequence[object]) -> tuple[Any, str | None]:
    try:
        result = _Loaded.function(*arguments)
        try:
            return _Loaded.result.validate_python(result), None
        except ValidationError as error:
            return None, f"it returned a {type(result).__name__} that does not fit: {error.errors()[0]['msg']}"
    except BaseException as error:  # sys.exit too
        return None, _described(error)


def _described(error: BaseException) -> str:
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == _Loaded.file]
    text = traceback.format_exception_only(error)[-1].strip()[:_LONGEST_ERROR].encode(errors="replace").decode()
    return f"{text} (line {lines[-1]})" if lines else text


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        if sys.platform == "win32":
            os._exit(1)
        os.killpg(0, signal.SIGKILL)
