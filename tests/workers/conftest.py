from contextlib import ExitStack

import pytest

from tests.workers.site import Site


@pytest.fixture
def site_of(tmp_path):
    """Makes a `Site` from Kafka settings and a store's URL, by default SQLite."""
    with ExitStack() as stack:
        yield lambda settings, url=None: Site(stack, tmp_path, settings, url)


@pytest.fixture
def site(site_of, kafka_settings):
    return site_of(kafka_settings)


@pytest.fixture
def shared_site(site_of, kafka_settings, postgres_url):
    return site_of(kafka_settings, postgres_url)
