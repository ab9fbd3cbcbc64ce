import pytest

from tests.files.conftest import save  # noqa: F401


@pytest.fixture
def config(tmp_path):
    return tmp_path / "scorestream.yaml"
