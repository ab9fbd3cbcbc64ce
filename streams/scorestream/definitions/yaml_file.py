"""One YAML text to plain data, with the line of every value.

Every scalar stays text, and the model gives it its type. So YAML's own guesses never apply: 07:00 is not 420, `no`
is not false, and the label 01 is not 1. Only `null`, `~` and nothing at all mean null.
"""

from collections.abc import Iterator
from typing import Any

import yaml

from scorestream.definitions.problems import DefinitionsError, Keys, Place, Problem

MAX_CHARACTERS = 10_000_000
MAX_VALUES = 500_000
MAX_DEPTH = 30

_QUOTE_IT = "put the whole value in quotes"


class YamlFile:
    """Raises `DefinitionsError` for a text that cannot be read at all; lesser faults are left in `problems`."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self.places: dict[Keys, Place] = {(): Place(name)}
        self.problems: list[Problem] = []
        try:
            self._events = iter(self._without_aliases(text))
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error, text) from None
        except yaml.reader.ReaderError:
            raise self._refusal(None, "holds a control character, which YAML does not allow") from None
        first = next(self._events, None)
        self.data = None if first is None else self._value(first, ())
        if second := next(self._events, None):
            raise self._refusal(second, "a second YAML document starts here; use 'include' to combine files")

    def _without_aliases(self, text: str) -> list[yaml.Event]:
        events: list[yaml.Event] = []
        anchors: dict[str, slice] = {}
        opened: list[tuple[str | None, int]] = []
        characters = 0
        for event in yaml.parse(text, yaml.CSafeLoader):
            start = len(events)
            if isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise self._refusal(event, f"*{event.anchor} names no earlier anchor; if it is text, {_QUOTE_IT}")
                events += events[anchors[event.anchor]]
            elif isinstance(event, yaml.ScalarEvent):
                events.append(event)
                if event.anchor:
                    anchors[event.anchor] = slice(start, start + 1)
            elif isinstance(event, yaml.CollectionStartEvent):
                events.append(event)
                opened.append((event.anchor, start))
                self._check_depth(len(opened), event)
            elif isinstance(event, yaml.CollectionEndEvent):
                events.append(event)
                anchor, first = opened.pop()
                if anchor:
                    anchors[anchor] = slice(first, start + 1)
            characters += sum(len(added.value) for added in events[start:] if isinstance(added, yaml.ScalarEvent))
            if len(events) > MAX_VALUES or characters > MAX_CHARACTERS:
                limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters"
                raise self._refusal(event, f"holds more than {limit}, counting what its aliases repeat")
        return events

    def _value(self, event: yaml.Event, keys: Keys) -> Any:
        self._check_depth(len(keys), event)
        if (tag := getattr(event, "tag", None)) not in (None, "tag:yaml.org,2002:str"):
            raise self._refusal(event, f"YAML reads {tag!r} as a tag, and tags are not supported; {_QUOTE_IT}")
        if isinstance(event, yaml.ScalarEvent):
            return None if not event.style and not tag and event.value in ("", "~", "null") else event.value
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(keys)
        items = []
        for index, item in enumerate(self._children()):
            self.places[*keys, index] = self._place(item)
            items.append(self._value(item, (*keys, index)))
        return items

    def _mapping(self, keys: Keys) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key in self._children():
            if not isinstance(key, yaml.ScalarEvent):
                raise self._refusal(key, f"YAML reads this as a map used as a key; if it is a formula, {_QUOTE_IT}")
            name, place = key.value, self._place(key)
            if name == "<<" and not key.style:
                bases = self._value(next(self._events), (*keys, name))
                for base in bases if isinstance(bases, list) else [bases]:
                    if not isinstance(base, dict):
                        raise self._refusal(key, "'<<' takes a map or a list of maps")
                    merged = base | merged
            elif name in own:
                first = self.places[*keys, name].line
                self.problems.append(Problem(place, keys, f"duplicate key {name!r}, first given on line {first}"))
                self._value(next(self._events), (*keys, name, "again"))
            else:
                self.places[*keys, name] = place
                own[name] = self._value(next(self._events), (*keys, name))
        return merged | own

    def _children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _check_depth(self, depth: int, event: yaml.Event) -> None:
        if depth > MAX_DEPTH:
            raise self._refusal(event, f"is nested more than {MAX_DEPTH} levels deep")

    def _place(self, event: yaml.Event | None) -> Place:
        return Place(self.name, event.start_mark.line + 1 if event and event.start_mark else 0)

    def _refusal(self, event: yaml.Event | None, message: str) -> DefinitionsError:
        return DefinitionsError([*self.problems, Problem(self._place(event), (), message)])

    def _syntax_error(self, error: yaml.MarkedYAMLError, text: str) -> DefinitionsError:
        number = error.problem_mark.line if error.problem_mark else 0
        line = "".join(text.split("\n")[number : number + 1])
        message = f"not valid YAML: {error.problem}"
        if error.context_mark and error.context_mark.line != number:
            message += f" ({error.context} that starts on line {error.context_mark.line + 1})"
        if "\t" in line[: len(line) - len(line.lstrip())]:
            message = "this line is indented with a tab; YAML allows only spaces"
        elif any(word in line for word in ("formula:", "where:", "value:", "query:")):
            message += f"; if an expression starts with a quote or a bracket, or holds ': ' or ',', {_QUOTE_IT}"
        return DefinitionsError([Problem(Place(self.name, number + 1), (), message)])
