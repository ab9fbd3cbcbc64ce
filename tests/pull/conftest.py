import shutil

import pytest

from scorestream.storage.database import Store
from tests.pull.desk import MARCH, Desk
from tests.pull.instance import Instance, serving


@pytest.fixture(scope="session")
def mock_server():
    with serving() as server:
        yield server


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("pull") / "empty.db"
    Store(f"sqlite:///{path}").close()
    return path


@pytest.fixture
def instance(mock_server, monkeypatch):
    mock_server.instance = Instance(MARCH)
    for name, value in mock_server.variables.items():
        monkeypatch.setenv(name, value)
    return mock_server.instance


@pytest.fixture
def desk(instance, empty_store, tmp_path):
    with Store(f"sqlite:///{shutil.copy(empty_store, tmp_path / 'scorestream.db')}") as store:
        yield Desk(instance, store, tmp_path / "scorestream.yaml").define()
