"""Runs a Python script, and forks each `scorestream` command that it gives to `subprocess.run`.

Imports take most of a short command's time, and a fork has them already. It is still a process of its own, with the
script's arguments, variables and folder. Usage: python -m tests.support.forking SCRIPT [ARGUMENT ...]
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from importlib import import_module

from scorestream.cli.main import main

_run = subprocess.run


def run(command, **options):
    if command[0] != "scorestream" or not (options.get("capture_output") and options.get("text")):
        return _run(command, **options)
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        child = multiprocessing.get_context("fork").Process(target=_main, args=(command, options, stdout, stderr))
        child.start()
        child.join(options.get("timeout"))
        if child.exitcode is None:
            child.kill()
            raise subprocess.TimeoutExpired(command, options["timeout"])
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(command, child.exitcode, stdout.read(), stderr.read())


def _main(command, options, stdout, stderr):
    os.dup2(stdout.fileno(), 1)
    os.dup2(stderr.fileno(), 2)
    os.chdir(options.get("cwd") or ".")
    variables = dict(options.get("env") or os.environ)
    os.environ.clear()
    os.environ.update(variables)
    subprocess.run, sys.argv = _run, command
    main(command[1:])


if __name__ == "__main__":
    import_module("tests.support.preload")
    subprocess.run, sys.argv = run, sys.argv[1:]
    runpy.run_path(sys.argv[0], run_name="__main__")
