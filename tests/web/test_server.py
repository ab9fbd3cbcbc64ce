"""Listening, alone and beside a worker."""

import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import pytest

from scorestream.web.server import serving
from tests.support.waiting import wait_for
from tests.support.workers import process

TOPICS = """
tables: {incident: {topics: [incident], key: id}}
sources: {all: {table: incident}}
indicators: {all: {source: all}}
"""

get = partial(httpx.get, timeout=60)


def address_of(child):
    return re.search(rb"http://127\.0\.0\.1:\d+", child.stderr.readline())[0].decode()


def test_serve_answers_on_any_free_port_until_sigterm(open_desk):
    with process("serve", env=open_desk.env, log=subprocess.PIPE) as child:
        address = address_of(child)
        assert get(f"{address}/readyz").json() == {"ready": True, "trouble": []}
        assert get(f"{address}/api/indicators/open/scores?to=2024-05-31").json()["rows"][-1]["value"] == 4
        child.terminate()
        assert (child.wait(), child.stderr.read()) == (0, b"")


@pytest.mark.parametrize("command", ["serve", "run"])
def test_a_port_in_use_is_one_line(open_desk, cli, closed_address, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = cli(command, "--http", address, "--brokers", closed_address, env=open_desk.env)
    assert result.code == 1
    assert (
        result.stderr
        == f"scorestream: cannot listen on {address}: address already in use; choose another with --http\n"
    )


@pytest.mark.parametrize("away", ["Kafka", "store"])
def test_run_is_alive_but_not_ready_while_something_is_away(tmp_path, closed_address, away):
    (tmp_path / "scorestream.yaml").write_text(TOPICS)
    env = {
        "SCORESTREAM_CONFIG": str(tmp_path / "scorestream.yaml"),
        "SCORESTREAM_BROKERS": closed_address,
        "SCORESTREAM_BROKER_TIMEOUT": "0.3",
    }
    if away == "store":
        env["SCORESTREAM_STORE"] = f"postgresql://desk:hunter2@{closed_address}/scores"
    with process("run", env=env, log=subprocess.PIPE) as child:
        address = address_of(child)
        assert get(f"{address}/healthz").status_code == 200
        wait_for(lambda: closed_address in get(f"{address}/readyz").text)
        answer = get(f"{address}/readyz")
        assert (answer.status_code, "hunter2" in answer.text) == (503, False)
        assert closed_address not in get(f"{address}/readyz", headers={"via": "proxy"}).text
        assert get(f"{address}/api/indicators").status_code in (409, 503)
        child.terminate()
        assert child.wait() == 0


def test_a_worker_becomes_ready(tmp_path, kafka_settings):
    from scorestream.clock import system_clock
    from scorestream.connectors.kafka.admin import Admin
    from scorestream.model.definitions.load import loads
    from scorestream.runtime.run import run

    chosen = kafka_settings.model_copy(update={"config": tmp_path / "scorestream.yaml", "http": "127.0.0.1:0"})
    with Admin(chosen) as admin:
        admin.ensure_record_topic(chosen.name)
    definitions = loads(TOPICS.replace("[incident]", f"[{chosen.name}]"))
    with serving(chosen, system_clock) as site, ThreadPoolExecutor(1) as thread:
        assert get(f"{site.address}/readyz").status_code == 503
        outcome = thread.submit(run, chosen, definitions, system_clock, on_start=site.attach)
        try:
            wait_for(lambda: outcome.done() or get(f"{site.address}/readyz").status_code == 200)
            assert get(f"{site.address}/api/indicators/all/scores").json()["rows"][-1]["status"] == "live"
        finally:
            wait_for(lambda: site.worker).stop()
        outcome.result()
        assert get(f"{site.address}/readyz").status_code == 503
