"""Fixtures for every subject. Each imports what it needs, so that tests without servers start quickly."""

import gc
import logging
import os
import socket
from functools import partial

import pytest

from scorestream.cli.main import tune_process
from tests.support import servers
from tests.support.new_stores import upgrade_as_before

_SERVERS = pytest.StashKey[str]()
_LONGEST = ("tests/chaos/", "tests/debezium/", "tests/workers/", "/test_upgrade.py", "/test_workers.py")


def pytest_configure(config):
    tune_process()
    for variable in list(os.environ):
        if variable.upper().startswith("SCORESTREAM_") and not variable.startswith("SCORESTREAM_TEST_"):
            del os.environ[variable]
    if hasattr(config, "workerinput"):
        config.stash[_SERVERS] = config.workerinput["servers"]
    else:
        owner = servers.Owner()
        config.add_cleanup(owner.close)
        config.stash[_SERVERS] = owner.address


def pytest_collection_modifyitems(items):
    """The longest files go first, so that the short ones fill the end of a parallel run."""
    items.sort(key=lambda item: not any(part in item.nodeid for part in _LONGEST))


def pytest_collection_finish():
    gc.freeze()  # the modules and the tests stay to the end, so no collection need look at them


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["servers"] = node.config.stash[_SERVERS]


@pytest.fixture(autouse=True)
def _logging_as_found():
    """A command sets logging up for the whole process."""
    loggers = [logging.getLogger(name) for name in (None, "scorestream", "librdkafka")]
    levels = [logger.level for logger in loggers]
    yield
    for logger, level in zip(loggers, levels, strict=True):
        logger.setLevel(level)
    for handler in loggers[0].handlers[:]:
        if type(handler).__module__ == "scorestream.logs":
            loggers[0].removeHandler(handler)


@pytest.fixture(scope="module", autouse=True)
def _quick_new_stores(request):
    """The tests of the store itself run the migrations each time, and so does every other process."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.parent.name != "storage":
            patch.setattr("scorestream.storage.database.upgrade", upgrade_as_before)
        yield


@pytest.fixture(scope="session")
def shared_server(pytestconfig):
    """Gives what a context manager yields, entering it once for the whole run, all xdist workers included."""
    return partial(servers.ask, pytestconfig.stash[_SERVERS])


@pytest.fixture(scope="session")
def brokers(shared_server):
    """The address of a real broker. All tests share it: name topics with `tests.support.kafka.unique`."""
    from tests.support.kafka import plain_broker

    return shared_server(plain_broker)


@pytest.fixture
def kafka_settings(brokers):
    """Settings for the shared broker, with a name that no other test has."""
    from scorestream.settings import Settings
    from tests.support.kafka import unique

    return Settings(brokers=brokers, name=unique(), broker_timeout=60)


@pytest.fixture(scope="session")
def secured(shared_server):
    """A `tests.support.secured.SecuredBroker`."""
    from tests.support.secured import secured_broker

    return shared_server(secured_broker)


@pytest.fixture
def own_broker():
    """A started `LocalBroker` for this test alone, to stop, kill and start again. It costs seconds."""
    from scorestream.local.broker import BrokerUnavailable, LocalBroker

    broker = LocalBroker()
    try:
        yield broker.start()
    except BrokerUnavailable as error:
        servers.skip_or_fail(str(error))
    finally:
        broker.close()


@pytest.fixture
def closed_address():
    """A loopback address that refuses connections. The test holds the port, so that nothing else can answer."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def postgres_url(shared_server):
    """An empty database, as `postgresql://...`, on a server that all tests share."""
    from tests.support.postgres import fresh_database, postgres_server

    return fresh_database(shared_server(postgres_server))


@pytest.fixture
def own_postgres():
    """A started `PostgresServer` for this test alone, to stop and start again."""
    from tests.support.postgres import PostgresServer

    try:
        server = PostgresServer()
    except servers.Unavailable as error:
        servers.skip_or_fail(str(error))
    with server:
        yield server


@pytest.fixture(scope="session")
def cli():
    """`cli("scores", "open", stdin=b"", env={})` runs in this process and gives `code`, `stdout` and `stderr`."""
    from tests.support.cli import run_cli

    return run_cli
