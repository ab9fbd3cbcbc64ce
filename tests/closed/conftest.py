import shutil

import pytest

from scorestream.pipeline.materialize.closing import close
from tests.closed.books import DEFINITIONS, TICKETS, Books

NOW = "2024-06-03"


@pytest.fixture(scope="package")
def originals(tmp_path_factory):
    """A store from before May was closed and one from after, for tests to copy."""
    before, after = tmp_path_factory.mktemp("before"), tmp_path_factory.mktemp("after")
    with Books(before, DEFINITIONS, now=NOW) as books:
        books.collect(TICKETS)
    with _copied(before, after) as books:
        close(books.reader, "2024-05", "ann")
    return before, after


def _copied(original, folder):
    shutil.copy(original / "scorestream.db", folder)
    return Books(folder, DEFINITIONS, now=NOW)


@pytest.fixture
def unclosed(originals, tmp_path):
    with _copied(originals[0], tmp_path) as books:
        yield books


@pytest.fixture
def books(originals, tmp_path):
    with _copied(originals[1], tmp_path) as books:
        yield books


@pytest.fixture
def on_postgresql(tmp_path, postgres_url):
    with Books(tmp_path, DEFINITIONS, postgres_url, now=NOW) as books:
        books.collect(TICKETS)
        close(books.reader, "2024-05", "ann")
        yield books
