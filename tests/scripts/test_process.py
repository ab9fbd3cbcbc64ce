import subprocess
import sys
from datetime import UTC, datetime

import psutil
import pytest

from scorestream.model.definitions.load import loads
from scorestream.query.scripts import ScriptHalted
from scorestream.query.scripts.process import ScriptProcess
from tests.support.definitions import with_tickets
from tests.support.waiting import wait_for

OBEDIENT = """
import os, signal, subprocess, sys, time

def f(order, place=None):
    if order == "spin":
        sleeper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
        with open(place, "w") as file:
            file.write(f"{os.getpid()} {sleeper.pid}")
        while True:
            pass
    print("chatter")
    return eval(order)
"""


def text_of(function, returns="text"):
    return with_tickets(f"scripts: {{f: {{function: '{function}', returns: {returns}}}}}")


def process_for(folder, source=OBEDIENT, returns="integer", **options):
    (folder / "rules.py").write_text(source)
    return ScriptProcess(loads(text_of("rules.py:f", returns), folder / "d.yaml").scripts["f"], **options)


def have_ended(place):
    def ended(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(ended(int(pid)) for pid in place.read_text().split())


def test_a_failing_call_spoils_no_other(tmp_path, capfd):
    orders = ["1", "1 / 0", "sys.exit()", "os._exit(3)", "'many'", "2 ** 63", "None", "8"]
    with process_for(tmp_path) as process:
        outcomes = list(process.run([(order,) for order in orders], 30))
    assert [outcome.value for outcome in outcomes] == [1, None, None, None, None, None, None, 8]
    assert [outcome.error is None for outcome in outcomes] == [True, False, False, False, False, False, True, True]
    assert outcomes[1].error == "ZeroDivisionError: division by zero (line 12)"
    assert outcomes[3].error == "it ended its process"
    assert capfd.readouterr().out == ""


def test_a_call_past_the_time_out_is_really_stopped(tmp_path):
    with process_for(tmp_path) as process:
        outcomes = list(process.run([("1",), ("spin", tmp_path / "pids"), ("3",)], 0.5))
        assert outcomes == [(1, None), (None, "it took more than 0.5 s (script_timeout)"), (3, None)]
        wait_for(lambda: have_ended(tmp_path / "pids"))


def test_the_time_out_is_for_each_call(tmp_path):
    """The script moves its process's clock, so no real time passes."""
    source = """
import time
now = 0
time.monotonic = lambda: now
def f(seconds):
    global now
    now += seconds
    return 1
"""
    with process_for(tmp_path, source) as process:
        outcomes = process.run([(29,), (29,), (30,), (31,), (0,)], 30)
        assert [outcome.value for outcome in outcomes] == [1, 1, 1, None, 1]


def test_a_script_does_not_outlive_a_killed_parent(tmp_path):
    (tmp_path / "rules.py").write_text(OBEDIENT)
    program = f"""
from scorestream.model.definitions.load import loads
from scorestream.query.scripts.process import ScriptProcess
list(ScriptProcess(loads({text_of("rules.py:f")!r}).scripts["f"]).run([("spin", "pids")], 600))
"""
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path) as parent:
        try:
            wait_for(lambda: (tmp_path / "pids").exists() and (tmp_path / "pids").read_text())
        finally:
            parent.kill()
    wait_for(lambda: have_ended(tmp_path / "pids"))


def test_untyped_results_are_plain_data(tmp_path):
    with process_for(tmp_path, typed=False) as process:
        plain, other = process.run([("{'a': [1, None]}",), ("lambda: 1",)], 30)
    assert (plain.value, other.error is None) == ({"a": [1, None]}, False)


def test_a_module_imports_its_neighbours(tmp_path):
    (tmp_path / "desk").mkdir()
    (tmp_path / "desk/__init__.py").write_text("")
    (tmp_path / "desk/dates.py").write_text("NOON = '2024-05-01T12:00+02:00'")
    (tmp_path / "desk/rules.py").write_text("from .dates import NOON\ndef f(): return NOON")
    script = loads(text_of("desk.rules:f", "datetime"), tmp_path / "d.yaml").scripts["f"]
    (tmp_path / "desk/rules.py").unlink()
    with ScriptProcess(script) as process:
        assert list(process.run([()], 30)) == [(datetime(2024, 5, 1, 10, tzinfo=UTC), None)]


def test_a_script_that_cannot_be_loaded_fails_no_record(tmp_path):
    with process_for(tmp_path, "import absent_here\ndef f(): pass") as process, pytest.raises(ScriptHalted) as raised:
        list(process.run([()], 30))
    assert "No module named 'absent_here' (line 1)" in str(raised.value)
