"""Reads a file of test cases: rows that go in, and the scores that are expected."""

import argparse
import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from scorestream.errors import UsageError
from scorestream.model.definitions.document import Document
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.problems import CheckReport, DefinitionsError, Keys, Location
from scorestream.query.period_names import named_instant
from scorestream.suggest import did_you_mean, known

_KEYS = ("now", "rows", "entered", "rejected", "scores")
_SCORE = re.compile(r"(-?\d+(?:\.\d+)?|none)?(?:(?:^| +)(live|final|estimated|withheld))?")


@dataclass(frozen=True)
class Arrival:
    """Rows that reach a table at one time."""

    table: str
    at: int
    rows: str | Path  # a file's content, or the file
    location: Location


@dataclass(frozen=True)
class Score:
    number: str | None  # as it is written, since its decimal places set how close the score must be
    status: str | None  # None where any will do


Expected = Score | dict[str, "Expected"]  # a map is by element, one level for each `--by`


@dataclass(frozen=True)
class Expectation:
    request: str  # as it is written
    choices: dict[str, Any]  # the same, as the arguments of `parse_query`
    variant: tuple[str | None, str | None]  # another frequency and zone
    periods: str
    scores: Expected | list[Expected]  # a list has an item for each period
    location: Location


@dataclass(frozen=True)
class Case:
    name: str
    now: int
    arrivals: list[Arrival]
    entered: list[Expectation]
    rejected: int
    expectations: list[Expectation]
    location: Location


def cases_beside(config: Path) -> Path:
    return config.with_suffix(".tests.yaml")


def read_cases(path: Path, definitions: Definitions) -> list[Case]:
    """Raises `DefinitionsError` with every problem in the file."""
    document = Document()
    document.add_file(path)
    reader = _Reader(document, definitions)
    cases = [case for name in document.sections for case in reader.case(name)]
    if problems := document.problems + [document.problem(*error) for error in reader.report.errors]:
        raise DefinitionsError(problems, "the tests")
    return cases


class _Reader:
    def __init__(self, document: Document, definitions: Definitions) -> None:
        self.report = CheckReport()
        self._document, self._definitions = document, definitions

    def case(self, name: str) -> Iterator[Case]:
        """Nothing for a case that cannot be read at all."""
        with self.report.trying(name):
            given = _map(self._document.data.get(name), "the keys now, rows and scores")
            for key in given.keys() - _KEYS:
                hint = did_you_mean(key, _KEYS) or f"; the keys here are {', '.join(_KEYS)}"
                self.report.error(f"unknown key {key!r}{hint}", name, key)
            if not given.get("now") or not given.get("scores"):
                raise UsageError("a case needs 'now', the time at which it is scored, and the 'scores' to expect")
            if not re.fullmatch(r"[0-9]{1,9}", rejected := str(given.get("rejected", 0))):
                raise UsageError(f"'rejected' is a number of rows, not {rejected!r}")
            now = named_instant(str(given["now"]), self._definitions.timezone)
            arrivals = sorted(self._arrivals((name, "rows"), given.get("rows") or {}, now), key=lambda one: one.at)
            entered, expected = (list(self._scores((name, key), given.get(key) or {})) for key in ("entered", "scores"))
            yield Case(name, now, arrivals, entered, int(rejected), expected, self._document.location((name,)))

    def _arrivals(self, keys: Keys, given: Any, now: int) -> Iterator[Arrival]:
        tables = self._definitions.tables
        if not isinstance(given, dict) and len(tables) == 1:
            given = dict.fromkeys(tables, given)
        for table, rows in _map(given, "'rows' by table").items():
            for words, part in rows.items() if isinstance(rows, dict) else [(None, rows)]:
                place = (*keys, table, *filter(None, [words]))
                with self.report.trying(*place):
                    at = now if words is None else named_instant(words, self._definitions.timezone)
                    if at > now:
                        raise UsageError("rows cannot arrive after 'now'")
                    location = self._document.location(place)
                    yield Arrival(known("table", table, tables), at, _rows(part, Path(location.file)), location)

    def _scores(self, keys: Keys, given: Any) -> Iterator[Expectation]:
        for request, by_period in _map(given, f"{keys[-1]!r} by indicator").items():
            with self.report.trying(*keys, request):
                choices = vars(_Request().parse_args(_words(request)))
                variant = choices.pop("frequency"), choices.pop("timezone")
                known("indicator", choices["indicator"], self._definitions.indicators)
                for periods, scores in _map(by_period or None, "scores by period, such as {2026-03-05: 2}").items():
                    with self.report.trying(*keys, request, periods):
                        depth, location = len(choices["by"]), self._document.location((*keys, request, periods))
                        listed = [_expected(one, depth) for one in scores] if isinstance(scores, list) else None
                        yield Expectation(
                            request, choices, variant, periods, listed or _expected(scores, depth), location
                        )


class _Request(argparse.ArgumentParser):
    """What follows `scorestream scores`, less the periods."""

    def __init__(self) -> None:
        super().__init__(add_help=False, allow_abbrev=False)
        self.add_argument("indicator")
        for flag, name in (("--by", "by"), ("--element", "elements"), ("--domain", "domain")):
            self.add_argument(flag, dest=name, action="append", default=[])
        for flag in ("--series", "--frequency", "--timezone"):
            self.add_argument(flag)
        self.add_argument("--children", action="store_true")

    def error(self, message: str) -> NoReturn:
        flags = ", ".join(self._option_string_actions)
        raise UsageError(
            f"{message}; write an indicator and any of {flags}, with quotes around a value that has spaces"
        )


def _words(request: str) -> list[str]:
    try:
        return shlex.split(request)
    except ValueError:
        raise UsageError("a quote is not closed") from None


def _map(given: Any, meaning: str) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise UsageError(f"expected a map with {meaning}")
    return given


def _rows(given: Any, beside: Path) -> str | Path:
    if isinstance(given, list) and all(isinstance(record, dict) for record in given):
        return "".join(json.dumps(record) + "\n" for record in given)
    if isinstance(given, str) and "\n" in given.strip():
        return given
    if isinstance(given, str) and given.startswith(("{", "[")):
        return given
    if isinstance(given, str) and len(given) < 256 and (file := beside.parent / given).is_file():
        return file
    raise UsageError(
        "expected '|' with a header and rows below it, a list of records, or the name of a file that exists"
    )


def _expected(given: Any, depth: int) -> Expected:
    """`depth` is the number of breakdowns by which it is split. A withheld period has no elements."""
    if depth and given != "withheld":
        elements = _map(given, "a score for each element, such as {Desk: 2}")
        return {element: _expected(score, depth - 1) for element, score in elements.items()}
    found = _SCORE.fullmatch(given) if given and isinstance(given, str) else None
    if not found or not (found[1] or found[2] == "withheld"):
        hint = "; scores by element need --by after the indicator" if isinstance(given, dict) else ""
        raise UsageError(f"expected a score such as 2, 2.5 estimated, none or withheld{hint}")
    return Score(None if found[1] == "none" else found[1], found[2])
