"""Runs the `scorestream` command in this process."""

import io
import os
import sys
from typing import NamedTuple
from unittest import mock

from scorestream.cli.main import main


class Result(NamedTuple):
    code: int
    stdout: str
    stderr: str


def run_cli(*arguments, stdin=b"", env=None):
    """`env` adds variables for this call. An exception that a user would see as a traceback is raised."""
    streams = {
        "stdin": _stream(stdin.encode() if isinstance(stdin, str) else stdin),
        "stdout": _stream(),
        "stderr": _stream(),
    }
    code = 0
    with mock.patch.multiple(sys, **streams), mock.patch.dict(os.environ, {k: str(v) for k, v in (env or {}).items()}):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as ending:
            code = ending.code or 0
    return Result(code, *(streams[name].buffer.getvalue().decode() for name in ("stdout", "stderr")))


def _stream(content=b""):
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", write_through=True)
