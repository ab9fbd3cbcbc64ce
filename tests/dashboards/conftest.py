import pytest

from tests.dashboards.review import filled


@pytest.fixture(scope="session")
def desk(tmp_path_factory):
    """No test changes it."""
    with filled(tmp_path_factory.mktemp("review")) as desk:
        yield desk


@pytest.fixture(scope="session")
def snapshot(desk):
    with desk.reader.snapshot() as snapshot:
        yield snapshot
