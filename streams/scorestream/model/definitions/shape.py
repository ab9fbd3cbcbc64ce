"""Fits a document to the model. A wrong value is reported, then mended or dropped, so that the rest can be checked."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from difflib import get_close_matches
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import AliasChoices, BaseModel, ValidationError
from pydantic_core import ErrorDetails

from scorestream.model.definitions.document import Document
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.problems import Keys, Problem

_PLACEHOLDER = "?"  # for a required value that is missing
_SURE = 0.75  # a mistyped key this like a known one is checked as that one
_EXPECTED = {
    "string": "text",
    "int": "a whole number",
    "float": "a number",
    "decimal": "a number",
    "finite": "a number",
    "bool": "true or false",
    "date": "a date such as 2026-12-25",
    "time": "a time of day such as 07:00",
    "tuple": "a list",
    "list": "a list",
    "dict": "a map",
    "model": "a map",
}


def fit(document: Document) -> tuple[Definitions, set[Keys]]:
    """The definitions as far as they can be read, and the keys of the values that could not."""
    unreadable: set[Keys] = set()
    while True:
        try:
            return Definitions.model_validate(document.data), unreadable
        except ValidationError as failure:
            invalid = _by_value(document, failure.errors())
        # Unknown keys come first, since a mistyped key also shows as a missing one.
        if unknown := [keys for keys, errors in invalid.items() if errors[0]["type"] == "extra_forbidden"]:
            for keys in unknown:
                _mend_key(document, keys, unreadable)
            continue
        for keys, errors in invalid.items():
            if not any(lost[: len(keys)] == keys for lost in unreadable):
                _report_value(document, keys, errors)
        for keys in invalid:
            with suppress(KeyError):  # it went with a list or map that was cut out for another's fault
                _mend_value(document, keys, unreadable)


def _by_value(document: Document, errors: list[ErrorDetails]) -> dict[Keys, list[ErrorDetails]]:
    """A value that may take several forms has an error for each. Those that got furthest into it are kept."""
    grouped = defaultdict(list)
    for error in errors:
        grouped[_keys_of(document, error)].append(error)
    outer = {keys[:end] for keys in grouped for end in range(len(keys))}
    return {keys: errors for keys, errors in grouped.items() if keys not in outer}


def _keys_of(document: Document, error: ErrorDetails) -> Keys:
    """Leaves out the parts of pydantic's location that are not in the document, such as the names of union members."""
    keys: Keys = ()
    for part in error["loc"]:
        value = document.at(keys)
        if part in (value if isinstance(value, dict) else range(len(value) if isinstance(value, list) else 0)):
            keys += (part,)
    is_missing_key = error["type"] == "missing" and isinstance(error["loc"][-1], str)
    return (*keys, error["loc"][-1]) if is_missing_key else keys


def _mend_key(document: Document, keys: Keys, unreadable: set[Keys]) -> None:
    name, parent = str(keys[-1]), document.at(keys[:-1])
    spellings = _spellings(keys[:-1])
    meant = _closest(name, spellings)
    message = f"unknown key {name!r}"
    if name in spellings:
        synonym = next(other for other in parent if other != name and spellings.get(other) == spellings[name])
        message = f"{name!r} and {synonym!r} are the same setting; keep one"
    elif parent[name] is None and not _closest(name, spellings, _SURE):
        message += "; within { }, a comma ends the value, so put the value before it in quotes"
    elif meant:
        message += f"; did you mean {meant!r}?"
    else:
        message += f"; the keys here are {', '.join(dict.fromkeys(spellings.values()))}"
    document.problems.append(Problem(document.location(keys), keys[:-1], message))
    if meant and meant not in parent and meant != "include" and parent[name] is not None:
        if _closest(name, [meant], _SURE):
            document.rename(keys, meant)
            return
        unreadable.add((*keys[:-1], meant))
    del parent[name]


def _report_value(document: Document, keys: Keys, errors: list[ErrorDetails]) -> None:
    if _is_absent(document, keys):
        problem = document.problem(keys[:-1], f"{keys[-1]!r} is missing")
    else:
        problem = document.problem(keys, _explain(document.at(keys), errors, _choice_meant(document, keys)))
    document.problems.append(problem)


def _mend_value(document: Document, keys: Keys, unreadable: set[Keys]) -> None:
    parent = document.at(keys[:-1])
    if _is_absent(document, keys):
        parent[keys[-1]] = _PLACEHOLDER
    elif meant := _choice_meant(document, keys):
        parent[keys[-1]] = meant
        return
    else:
        if keys in unreadable:  # the placeholder did not fit either
            keys = keys[:-1]
        while isinstance(keys[-1], int):
            keys = keys[:-1]
        del document.at(keys[:-1])[keys[-1]]
    unreadable.add(keys)


def _is_absent(document: Document, keys: Keys) -> bool:
    return isinstance(keys[-1], str) and keys[-1] not in document.at(keys[:-1])


def _explain(given: Any, errors: list[ErrorDetails], meant: str | None) -> str:
    expected = []
    for error in errors:
        kind, context = error["type"], error.get("ctx", {})
        if kind == "literal_error":
            expected.append(context["expected"])
        elif kind == "missing" or kind == "too_long":
            return "has too few items" if kind == "missing" else f"takes at most {context['max_length']} items"
        elif kind == "too_short":
            return "must not be empty"
        elif kind.split("_")[0] in _EXPECTED:
            expected.append(_EXPECTED[kind.split("_")[0]])
        else:
            return error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if meant:
        return f"unknown value {given!r}; did you mean {meant!r}?"
    found = {dict: "a map", list: "a list", type(None): "nothing"}.get(type(given)) or repr(given[:80])
    hint = "; if it is meant as text, put it in quotes" if expected == ["text"] else ""
    return f"expected {' or '.join(dict.fromkeys(expected))}, but found {found}{hint}"


def _closest(name: str, known: Collection[str], cutoff: float = 0.6) -> str | None:
    longer = [other for other in known if len(name) > 3 and other.startswith(name.lower())]
    return next(iter(longer or get_close_matches(name.lower(), known, n=1, cutoff=cutoff)), None)


def _spellings(keys: Keys) -> dict[str, str]:
    """Each key that the map at `keys` may hold, with the name of the setting that it stands for."""
    spellings = {} if keys else {"include": "include"}
    for form in _forms_at(keys):
        for name, field in getattr(form, "model_fields", {}).items():
            aliases = field.validation_alias.choices if isinstance(field.validation_alias, AliasChoices) else []
            spellings |= {str(spelling): name for spelling in (field.alias or name, *aliases)}
    return spellings


def _choice_meant(document: Document, keys: Keys) -> str | None:
    given = document.at(keys)
    choices = [str(choice) for form in _forms_at(keys) if get_origin(form) is Literal for choice in get_args(form)]
    return _closest(given, choices) if isinstance(given, str) and given not in choices else None


def _forms_at(keys: Keys) -> list[Any]:
    """The types that the model allows at `keys`."""
    forms: list[Any] = [Definitions]
    for key in keys:
        forms = [member for form in forms for member in _members(_inside(form, key))]
    return forms


def _inside(form: Any, key: str | int) -> Any:
    if get_origin(form) is dict:
        return get_args(form)[1]
    if get_origin(form) in (tuple, list):
        return get_args(form)[0]
    if isinstance(form, type) and issubclass(form, BaseModel) and key in form.model_fields:
        return form.model_fields[str(key)].annotation
    return None


def _members(form: Any) -> Iterator[Any]:
    if get_origin(form) is Annotated:
        yield from _members(get_args(form)[0])
    elif get_origin(form) in (Union, UnionType):
        for member in get_args(form):
            yield from _members(member)
    else:
        yield form
