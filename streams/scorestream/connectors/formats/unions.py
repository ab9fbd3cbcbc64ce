"""Avro printed as JSON, which wraps each nullable value in the name of its type: `{"string": "open"}`."""

import re
from base64 import b64encode
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import orjson

from scorestream.connectors.formats.documents import Documents
from scorestream.connectors.formats.jsontext import loads_exactly

_BRANCHES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("string", "bytes"), str),
    **dict.fromkeys(("int", "long"), orjson.Fragment),
    **dict.fromkeys(("float", "double"), (orjson.Fragment, str)),  # NaN is written as text
    "boolean": bool,
    "array": list,
    "map": dict,
    "Value": dict,  # Debezium's row, where the printer leaves namespaces out
    "null": type(None),
}
_NAMED = re.compile(r"(?:[\w-]+\.)+[A-Z]\w*")  # a record or an enum, after its namespace
UNION = r'\{\s*"(?:' + "|".join((*_BRANCHES, _NAMED.pattern)) + r')"\s*:'


class Unions:
    """A member that one of the fields' `paths` leads through, such as `long` in `place.long`, is no union."""

    def __init__(self, paths: Iterable[str], nests: Collection[str]) -> None:
        self._nests = nests
        self._members = {
            pair
            for path in paths
            for row in ("", *nests)
            for parts in ([path], path.split("."))
            for pair in pairwise([row, *parts])
        }

    def unwrapped(self, documents: Documents) -> Documents:
        """With each union replaced by its value. A message that came with its schema has none."""
        texts = documents.texts
        if documents.declared.lacking is not None:
            return documents
        if not (found := documents.matches(UNION)).any():
            return documents
        hits = found.arg_true()
        return replace(documents, texts=texts.clone().scatter(hits, list(map(self._text, texts.gather(hits)))))

    def _text(self, text: str) -> str:
        try:
            return orjson.dumps(self._value(loads_exactly(text), "")).decode()
        except (ValueError, TypeError, RecursionError):
            return text  # to be judged with the other texts

    def _value(self, value: Any, member: str) -> Any:
        if isinstance(value, list):
            return [self._value(element, member) for element in value]
        if not isinstance(value, dict):
            return value
        if len(value) == 1:
            [(branch, inner)] = value.items()
            if self._is_branch(member, branch, inner):
                if branch == "bytes":  # a character for each byte, so a decimal's might pass for digits
                    return b64encode(inner.encode("latin-1", "replace")).decode()
                if not isinstance(inner, dict):
                    return self._value(inner, member)
                value = inner
        return {name: self._value(inner, name) for name, inner in value.items()}

    def _is_branch(self, member: str, name: str, value: Any) -> bool:
        if (member, name) in self._members:
            return False
        if name in _BRANCHES:
            return isinstance(value, _BRANCHES[name])
        if isinstance(value, dict):
            return member in self._nests or bool(_NAMED.fullmatch(name))
        return isinstance(value, str) and bool(member and _NAMED.fullmatch(name))
