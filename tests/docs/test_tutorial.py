"""Follows the tutorial in a shell, as its reader does. The shared broker stands in for `scorestream broker`."""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.kafka import unique
from tests.support.waiting import wait_for

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"
BLOCK = re.compile(r"```(csv|yaml|console) ?(.*)\n((?s:.*?))```")
COMMAND = re.compile(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)")


def comparable(output):
    """Leaves out log lines, and the date of the live period, which is the reader's own."""
    output = re.sub(r'(?m)^\{"time".*\n', "", output)
    return re.sub(r"(?m)^[\d-]{10}(?=.* live$)", "today", output).strip()


class Terminal:
    def __init__(self, folder, settings):
        variables = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "SCORESTREAM_BROKERS": settings.brokers,
            "SCORESTREAM_BROKER_TIMEOUT": str(settings.broker_timeout),
            "SCORESTREAM_NAME": settings.name,
            "SCORESTREAM_HTTP": "127.0.0.1:0",
        }
        self.options = {"shell": True, "cwd": folder, "env": os.environ | variables, "encoding": "utf-8"}

    def output(self, command):
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False, **self.options)
        assert done.returncode == 0, done.stdout
        return comparable(done.stdout)

    def check(self, command, shown, *, retry):
        if retry:
            with suppress(AssertionError):  # the comparison below says what differs
                wait_for(lambda: self.output(command) == shown)
                return
        assert self.output(command) == shown

    @contextmanager
    def in_background(self, command):
        with subprocess.Popen(f"exec {command}", **self.options) as child:
            try:
                yield child
            finally:
                child.kill()


def test_the_commands_print_what_the_page_shows_and_the_chart_has_its_target(tmp_path, kafka_settings):
    page = PAGE.read_text().replace("desk.tickets", unique())
    terminal, worker = Terminal(tmp_path, kafka_settings), None
    with ExitStack() as background:
        for language, name, text in BLOCK.findall(page):
            if language != "console":
                with (tmp_path / name).open("a") as file:
                    file.write(text)
                continue
            for command, shown in COMMAND.findall(text):
                if command.endswith("&"):
                    worker = background.enter_context(terminal.in_background(command.removesuffix("&")))
                else:
                    # A worker takes a moment to score a message, so only reading is ever repeated.
                    terminal.check(command, comparable(shown), retry=bool(worker) and "produce" not in command)

        address = re.search(r"Pages and API at (http://[\d.:]+)", (tmp_path / "worker.log").read_text())[1]
        paths = re.findall(r"<http://127.0.0.1:8420(.*?)>", page)
        march, today = (httpx.get(address + path, timeout=60).text for path in paths)
        assert "Open tickets" in march
        assert "On target" in march
        assert 'id="live-value">3 ' in today

        worker.send_signal(signal.SIGTERM)
        assert worker.wait(60) == 0
