"""Scores one test case in a scratch store, on the case's own clock."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from scorestream.errors import ScorestreamError
from scorestream.features.definition_tests.cases import Arrival, Case, Expectation
from scorestream.features.definition_tests.comparing import differences, expected_cells
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.problems import Location
from scorestream.query.entering import WrittenScore, enter
from scorestream.query.snapshot import Reader
from scorestream.runtime.operations.file_intake import LoadResult, errors_named
from scorestream.runtime.operations.load import LoadFailed, load_files
from scorestream.storage.database import Store


class _Failed(Exception):
    """The case cannot go on."""


def run_case(definitions: Definitions, case: Case) -> list[str]:
    """Why it fails, a line for each cause. It takes no settings, so it cannot reach the user's store or broker."""
    with TemporaryDirectory(prefix="scorestream-") as folder, Store(f"sqlite:///{folder}/test.db") as store:
        reader, scratch = Reader(store, lambda: case.now), Path(folder, "rows")
        try:
            loads = [(arrival, _load(store, definitions, arrival, scratch)) for arrival in case.arrivals]
            with _at(case.location):
                _read_until_now(store, definitions, case, scratch)
            for given in case.entered:
                with _at(given.location):
                    _enter(reader, given)
            failures = _rejections(case, loads)
            for expectation in case.expectations:
                failures += (f"{expectation.location}: {line}" for line in _compared(reader, expectation))
        except _Failed as failure:
            return [str(failure)]
    warnings = (f"{arrival.location}: warning: {text}" for arrival, result in loads for text in result.warnings)
    return failures and [*failures, *(text.replace(str(scratch), "the input") for text in warnings)]


def _compared(reader: Reader, expectation: Expectation) -> list[str]:
    try:
        with reader.snapshot() as snapshot:
            return list(differences(snapshot, expectation))
    except ScorestreamError as error:
        return [str(error)]


@contextmanager
def _at(location: Location) -> Iterator[None]:
    try:
        yield
    except ScorestreamError as error:
        raise _Failed(f"{location}: {error}") from None


def _load(store: Store, definitions: Definitions, arrival: Arrival, scratch: Path) -> LoadResult:
    if isinstance(rows := arrival.rows, str):
        encoding = "utf-8" if rows.lstrip().startswith(("{", "[", "<")) else definitions.tables[arrival.table].encoding
        scratch.write_text(rows, encoding=encoding, errors="replace")
    with _at(arrival.location), errors_named(scratch, "the input"):
        try:
            files = [(rows if isinstance(rows, Path) else scratch, arrival.table)]
            return load_files(store, definitions, files, lambda: arrival.at)[0]
        except LoadFailed as failure:
            if failure.results[0].stopped:
                raise
            return failure.results[0]


def _read_until_now(store: Store, definitions: Definitions, case: Case, scratch: Path) -> None:
    """A period is final only once its tables have been read past its end, which an empty file does."""
    current = {arrival.table for arrival in case.arrivals if arrival.at == case.now and not case.rejected}
    if behind := [(scratch, table) for table in definitions.tables if table not in current]:
        scratch.write_bytes(b"")
        load_files(store, definitions, behind, lambda: case.now)


def _enter(reader: Reader, given: Expectation) -> None:
    with reader.snapshot() as snapshot:
        query, periods = expected_cells(snapshot, given)
    chosen, domain = {name: element or "" for name, element in query.elements}, "".join(query.domain or ())
    written = (
        WrittenScore(period, score.number or "", chosen | dict(zip(query.by, elements, strict=False)), domain)
        for period, cells in periods.items()
        for elements, score in cells.items()
    )
    enter(reader, query.indicator, written)


def _rejections(case: Case, loads: list[tuple[Arrival, LoadResult]]) -> list[str]:
    """A mistyped row could make a case pass for the wrong reason, so it fails unless the case expects it."""
    reasons = [
        f"{arrival.location}: line {letter.offset} of the rows: {letter.reason}"
        for arrival, result in loads
        for letter in result.rejected
    ]
    if len(reasons) == case.rejected:
        return []
    return [
        f"{case.location}: rows rejected or with a bad value: expected {case.rejected}, got {len(reasons)}",
        *reasons,
    ]
