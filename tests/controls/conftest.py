from contextlib import ExitStack

import pytest

from tests.controls.office import Office


@pytest.fixture
def url(request):
    return request.getfixturevalue("postgres_url") if getattr(request, "param", None) == "postgresql" else None


@pytest.fixture
def office(tmp_path, url):
    with ExitStack() as opened:
        yield lambda *arguments, **settings: opened.enter_context(Office(tmp_path, url, *arguments, **settings))
