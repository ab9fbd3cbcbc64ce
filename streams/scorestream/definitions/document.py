"""A definitions file and the files that it includes, as one map."""

import glob
from pathlib import Path
from typing import Any

from scorestream.definitions.problems import DefinitionsError, Keys, Place, Problem
from scorestream.definitions.values import listed
from scorestream.definitions.yaml_file import MAX_CHARACTERS, YamlFile
from scorestream.suggest import did_you_mean


class Document:
    """`is_whole` is false if a file could not be read, so that names may be missing through no fault of the others."""

    def __init__(self) -> None:
        self.data: dict[str, Any] = {}
        self.problems: list[Problem] = []
        self.is_whole = True
        self._places: dict[Keys, Place] = {}
        self._read: set[Path] = set()

    def add_file(self, path: Path, asked_at: Place | None = None) -> None:
        """A file that has been added already is passed over, so files may include one another."""
        try:
            with path.open(encoding="utf-8-sig") as file:
                text = file.read(MAX_CHARACTERS + 1)
        except FileNotFoundError:
            hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*.y*ml")))
            if asked_at:
                self._lose(asked_at, f"the included file {path} does not exist{hint}")
            else:
                self._lose(Place(str(path)), "no such file" + (hint or "; `scorestream init` writes one"))
        except OSError as error:
            self._lose(Place(str(path)), f"cannot be read: {error.strerror}")
        except ValueError:
            self._lose(Place(str(path)), "cannot be read as UTF-8 text; save it with that encoding")
        else:
            if path.resolve() not in self._read:
                self._read.add(path.resolve())
                self.add_text(text, path)

    def add_text(self, text: str, path: Path) -> None:
        if len(text) > MAX_CHARACTERS:
            self._lose(Place(str(path)), f"is longer than {MAX_CHARACTERS:,} characters")
            return
        try:
            file = YamlFile(text, str(path))
        except DefinitionsError as error:
            self.problems += error.problems
            self.is_whole = False
            return
        if not isinstance(file.data, dict | None):
            self._lose(Place(str(path), 1), "expected a map with keys such as 'tables' and 'indicators'")
            return
        sections = file.data or {}
        patterns = listed(sections.pop("include", None) or [])
        self.problems += file.problems
        self._merge(sections, file.places)
        self._places = file.places | self._places
        if isinstance(patterns, list) and all(isinstance(pattern, str) for pattern in patterns):
            for index, pattern in enumerate(patterns):
                self._include(pattern, path.parent, file.places.get(("include", index), file.places["include",]))
        else:
            self._lose(file.places["include",], "'include' takes a file name or a list of them")

    def place(self, keys: Keys) -> Place:
        """Where the value was written, or else the nearest one around it."""
        return next(self._places[keys[:end]] for end in range(len(keys), -1, -1) if keys[:end] in self._places)

    def problem(self, keys: Keys, message: str) -> Problem:
        return Problem(self.place(keys), keys, message)

    def at(self, keys: Keys) -> Any:
        value: Any = self.data
        for key in keys:
            value = value[key]
        return value

    def rename(self, keys: Keys, name: str) -> None:
        parent, depth = self.at(keys[:-1]), len(keys)
        parent[name] = parent.pop(keys[-1])
        self._places |= {
            (*keys[:-1], name, *old[depth:]): at for old, at in self._places.items() if old[:depth] == keys
        }

    def _include(self, pattern: str, folder: Path, asked_at: Place) -> None:
        if "*" not in pattern:
            self.add_file(folder / pattern, asked_at)
            return
        found = sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207 (it may be absolute)
        if not found:
            self._lose(asked_at, f"no file matches {pattern!r}")
        for name in found:
            self.add_file(folder / name, asked_at)

    def _merge(self, sections: dict[str, Any], places: dict[Keys, Place]) -> None:
        def clash(keys: Keys) -> None:
            place = places.get(keys, places[()])
            self.problems.append(Problem(place, keys, f"already given at {self.place(keys)}"))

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

    def _lose(self, place: Place, message: str) -> None:
        self.problems.append(Problem(place, (), message))
        self.is_whole = False
