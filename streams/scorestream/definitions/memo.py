"""Remembers what has been worked out from a set of definitions, for as long as those live."""

import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

_D = TypeVar("_D")
_P = ParamSpec("_P")
_R = TypeVar("_R")

# By identity and outside the model: its dicts cannot be hashed, and `model_copy` would carry a cache along.
_memos: dict[int, dict[object, Any]] = {}


def memoized(function: Callable[Concatenate[_D, _P], _R]) -> Callable[Concatenate[_D, _P], _R]:
    """The result must not refer to the definitions as a whole, and callers must not change it."""

    @wraps(function)
    def remembering(d: _D, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        if id(d) not in _memos:
            weakref.finalize(d, _memos.pop, id(d), None)
        memo, key = _memos.setdefault(id(d), {}), (function, args, *kwargs.items())
        if key not in memo:
            memo[key] = function(d, *args, **kwargs)
        result: _R = memo[key]
        return result

    return remembering
