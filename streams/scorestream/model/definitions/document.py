"""Reads a definitions file and those that it includes into one map, and remembers the line of every value.

Every scalar stays text, and the model gives it its type. So YAML's own guesses never apply: 07:00 is not 420, `no`
is not false, and the label 01 is not 1. Only `null`, `~` and nothing at all mean null.
"""

import glob
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from scorestream.model.definitions.problems import DefinitionsError, Keys, Location, Problem
from scorestream.model.definitions.values import listed
from scorestream.suggest import did_you_mean

MAX_CHARACTERS = 10_000_000
MAX_VALUES = 500_000
MAX_DEPTH = 30

_QUOTE_IT = "put the whole value in quotes"


class _YamlFile:
    """Raises `DefinitionsError` for a text that cannot be read at all; lesser faults are left in `problems`."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self.locations: dict[Keys, Location] = {(): Location(name)}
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
            self.locations[*keys, index] = self._location(item)
            items.append(self._value(item, (*keys, index)))
        return items

    def _mapping(self, keys: Keys) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key in self._children():
            if not isinstance(key, yaml.ScalarEvent):
                raise self._refusal(key, f"YAML reads this as a map used as a key; if it is a formula, {_QUOTE_IT}")
            name, location = key.value, self._location(key)
            if name == "<<" and not key.style:
                bases = self._value(next(self._events), (*keys, name))
                for base in bases if isinstance(bases, list) else [bases]:
                    if not isinstance(base, dict):
                        raise self._refusal(key, "'<<' takes a map or a list of maps")
                    merged = base | merged
            elif name in own:
                first = self.locations[*keys, name].line
                self.problems.append(Problem(location, keys, f"duplicate key {name!r}, first given on line {first}"))
                self._value(next(self._events), (*keys, name, "again"))
            else:
                self.locations[*keys, name] = location
                own[name] = self._value(next(self._events), (*keys, name))
        return merged | own

    def _children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _check_depth(self, depth: int, event: yaml.Event) -> None:
        if depth > MAX_DEPTH:
            raise self._refusal(event, f"is nested more than {MAX_DEPTH} levels deep")

    def _location(self, event: yaml.Event | None) -> Location:
        return Location(self.name, event.start_mark.line + 1 if event and event.start_mark else 0)

    def _refusal(self, event: yaml.Event | None, message: str) -> DefinitionsError:
        return DefinitionsError([*self.problems, Problem(self._location(event), (), message)])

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
        return DefinitionsError([Problem(Location(self.name, number + 1), (), message)])


class Document:
    """`is_whole` is false if a file could not be read, so that names may be missing through no fault of the others."""

    def __init__(self) -> None:
        self.data: dict[str, Any] = {}
        self.problems: list[Problem] = []
        self.is_whole = True
        self._locations: dict[Keys, Location] = {}
        self.files: set[Path] = set()

    def add_file(self, path: Path, asked_at: Location | None = None) -> None:
        """A file that has been added already is passed over, so files may include one another."""
        try:
            with path.open(encoding="utf-8-sig") as file:
                text = file.read(MAX_CHARACTERS + 1)
        except FileNotFoundError:
            hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*.y*ml")))
            if asked_at:
                self._unreadable(asked_at, f"the included file {path} does not exist{hint}")
            else:
                self._unreadable(Location(str(path)), "no such file" + (hint or "; `scorestream init` writes one"))
        except OSError as error:
            self._unreadable(Location(str(path)), f"cannot be read: {error.strerror}")
        except ValueError:
            self._unreadable(Location(str(path)), "cannot be read as UTF-8 text; save it with that encoding")
        else:
            if path.resolve() not in self.files:
                self.files.add(path.resolve())
                self.add_text(text, path)

    def add_text(self, text: str, path: Path) -> None:
        if len(text) > MAX_CHARACTERS:
            self._unreadable(Location(str(path)), f"is longer than {MAX_CHARACTERS:,} characters")
            return
        try:
            file = _YamlFile(text, str(path))
        except DefinitionsError as error:
            self.problems += error.problems
            self.is_whole = False
            return
        if not isinstance(file.data, dict | None):
            self._unreadable(Location(str(path), 1), "expected a map with keys such as 'tables' and 'indicators'")
            return
        sections = file.data or {}
        patterns = listed(sections.pop("include", None) or [])
        self.problems += file.problems
        self._merge(sections, file.locations)
        self._locations = file.locations | self._locations
        if isinstance(patterns, list) and all(isinstance(pattern, str) for pattern in patterns):
            for index, pattern in enumerate(patterns):
                self._include(pattern, path.parent, file.locations.get(("include", index), file.locations["include",]))
        else:
            self._unreadable(file.locations["include",], "'include' takes a file name or a list of them")

    def location(self, keys: Keys) -> Location:
        """Where the value was written, or else the nearest one around it."""
        return next(self._locations[keys[:end]] for end in range(len(keys), -1, -1) if keys[:end] in self._locations)

    @property
    def sections(self) -> list[str]:
        """The top-level keys, with those that have no value and so are not in `data`."""
        return [str(keys[0]) for keys in self._locations if len(keys) == 1 and keys != ("include",)]

    def problem(self, keys: Keys, message: str) -> Problem:
        return Problem(self.location(keys), keys, message)

    def at(self, keys: Keys) -> Any:
        value: Any = self.data
        for key in keys:
            value = value[key]
        return value

    def rename(self, keys: Keys, name: str) -> None:
        parent, depth = self.at(keys[:-1]), len(keys)
        parent[name] = parent.pop(keys[-1])
        self._locations |= {
            (*keys[:-1], name, *old[depth:]): at for old, at in self._locations.items() if old[:depth] == keys
        }

    def _include(self, pattern: str, folder: Path, asked_at: Location) -> None:
        if "*" not in pattern:
            self.add_file(folder / pattern, asked_at)
            return
        found = sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207 (it may be absolute)
        if not found:
            self._unreadable(asked_at, f"no file matches {pattern!r}")
        for name in found:
            self.add_file(folder / name, asked_at)

    def _merge(self, sections: dict[str, Any], locations: dict[Keys, Location]) -> None:
        def clash(keys: Keys) -> None:
            location = locations.get(keys, locations[()])
            self.problems.append(Problem(location, keys, f"already given at {self.location(keys)}"))

        for section, entries in sections.items():
            if entries is None:
                continue
            if section not in self.data:
                self.data[section] = entries
            elif isinstance(entries, dict) and isinstance(self.data[section], dict):
                for name in entries.keys() & self.data[section].keys():
                    clash((section, name))
                self.data[section] |= {name: entry for name, entry in entries.items() if name not in self.data[section]}
            else:
                clash((section,))

    def _unreadable(self, location: Location, message: str) -> None:
        self.problems.append(Problem(location, (), message))
        self.is_whole = False
