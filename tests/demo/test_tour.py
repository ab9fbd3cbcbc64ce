"""The demo, as a process, since it is a series of them."""

import json
import os
import re
import socket
import subprocess
import sys
from itertools import islice

import pytest

from scorestream.local.broker import free_port
from scorestream.local.demo.tour import todays_changes
from tests.support.desk import instant
from tests.support.waiting import wait_for
from tests.support.workers import process


def test_without_kafka_it_scores_the_file_says_so_and_leaves_the_users_store_alone(tmp_path):
    theirs = tmp_path / "theirs.db"
    variables = os.environ | {"PATH": str(tmp_path), "JAVA_HOME": "", "SCORESTREAM_STORE": f"sqlite:///{theirs}"}
    command = [sys.executable, "-m", "scorestream", "demo", "--changes", "5000"]
    done = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr
    assert "no way to run Kafka" in done.stderr
    assert "$ scorestream collect changes.jsonl" in done.stdout
    assert len(re.findall(r"^\d{4}-\d\d-\d\d +\d+ +final$", done.stdout, re.MULTILINE)) == 14
    assert done.stdout.index("$ scorestream clean") < done.stdout.index("$ scorestream collect")
    assert len(re.findall(r"old_mail +complete", done.stdout)) == 1
    assert list(tmp_path.iterdir()) == []


def test_the_live_changes_are_dated_today_and_not_in_the_future():
    live = todays_changes(20_000, instant("2026-03-17"), instant("2026-03-17T06:00"))
    times = [json.loads(value)["sys_updated_on"] for _, value in islice(live, 40)]
    assert "2026-03-17 00:00:00" <= min(times) < max(times) <= "2026-03-17 06:00:00"


@pytest.mark.slow
def test_sigterm_ends_the_live_demo_and_leaves_nothing_behind(tmp_path):
    port = free_port()
    env = {"SCORESTREAM_HTTP": f"127.0.0.1:{port}", "TMPDIR": str(tmp_path), "PATH": "", "JAVA_HOME": ""}

    def is_served():
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    with process("demo", "--live", "--changes", "1000", env=env) as demo:
        wait_for(is_served, timeout=240)
        demo.terminate()
        assert demo.wait() == 0
    assert not is_served() and not list(tmp_path.glob("scorestream-demo-*"))
