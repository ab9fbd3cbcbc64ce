"""Collects what is wrong with the definitions, and shows each problem with its file and line."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from scorestream.errors import ScorestreamError
from scorestream.suggest import did_you_mean

Keys = tuple[str | int, ...]  # the way from the top of the document to a value


@dataclass(frozen=True, order=True)
class Location:
    file: str
    line: int = 0  # 0 where the whole file is meant

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True)
class Problem:
    location: Location
    keys: Keys
    message: str

    def __str__(self) -> str:
        parts = (str(self.location), ".".join(key for key in self.keys if isinstance(key, str)), self.message)
        line = ": ".join(part for part in parts if part)
        return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)


class DefinitionsError(ScorestreamError):
    """Holds every problem found, in the order of the files' lines."""

    def __init__(self, problems: Iterable[Problem], within: str = "the definitions") -> None:
        self._within = within
        self.problems = sorted(dict.fromkeys(problems), key=lambda problem: problem.location)
        super().__init__(self.problems)

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return str(self.problems[0])
        return "\n".join([f"{len(self.problems)} problems in {self._within}", *map(str, self.problems)])


class Unresolved(ScorestreamError):
    """Something cannot be checked because of a problem that is reported where it lies."""


@dataclass(frozen=True)
class CheckReport:
    """Collects the findings about one part of the definitions. Keys are relative to that part.

    Nothing more is said about the values in `unreadable`, which have been reported already.
    """

    unreadable: Collection[Keys] = ()
    prefix: Keys = ()
    errors: list[tuple[Keys, str]] = field(default_factory=list)
    warnings: list[tuple[Keys, str]] = field(default_factory=list)

    def within(self, *keys: str | int) -> "CheckReport":
        return replace(self, prefix=self.prefix + keys)

    def elsewhere(self, *keys: str | int) -> "CheckReport":
        """The report on another part, by its keys from the top."""
        return replace(self, prefix=keys)

    def is_readable(self, *keys: str | int) -> bool:
        """False if the value, or one around it, was given but had to be cut out."""
        whole = self.prefix + keys
        return not any(whole[:length] in self.unreadable for length in range(1, len(whole) + 1))

    def error(self, message: str, *keys: str | int) -> None:
        if self.is_readable(*keys):
            self.errors.append((self.prefix + keys, message))

    def warn(self, message: str, *keys: str | int) -> None:
        self.warnings.append((self.prefix + keys, message))

    def knows(self, section: str, name: str, names: Collection[str], *keys: str | int) -> bool:
        """Whether `name` is among the `names` of a top-level section such as `tables`. If not, that is reported."""
        if name not in names and self.elsewhere(section).is_readable(name):
            hint = did_you_mean(name, names) or f"; define it under '{section}'"
            self.error(f"unknown {section.removesuffix('s')} {name!r}{hint}", *keys)
        return name in names

    def knows_each(self, section: str, given: Iterable[str], names: Collection[str], key: str) -> None:
        for index, name in enumerate(given):
            self.knows(section, name, names, key, index)

    @contextmanager
    def trying(self, *keys: str | int, context: str = "") -> Iterator[None]:
        """Reports a `ScorestreamError` from the block at these keys, and goes on after it."""
        try:
            yield
        except Unresolved:
            pass
        except ScorestreamError as error:
            if not any(lost[2:3] == ("fields",) and f"'{lost[-1]}'" in str(error) for lost in self.unreadable):
                self.error(f"{context}: {error}" if context else str(error), *keys)
