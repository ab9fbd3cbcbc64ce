import pytest

from tests.support.browser import browser  # noqa: F401
from tests.support.web import client_of
from tests.web.desk import filled_desk


@pytest.fixture(scope="session")
def open_desk(tmp_path_factory):
    """It has no token, and no test changes it."""
    with filled_desk(tmp_path_factory.mktemp("open")) as desk:
        yield desk


@pytest.fixture(scope="session")
def client(open_desk):
    with client_of(open_desk) as client:
        yield client


@pytest.fixture(scope="session")
def locked_desk(tmp_path_factory):
    """For tests that make tokens."""
    with filled_desk(tmp_path_factory.mktemp("locked")) as desk:
        yield desk
