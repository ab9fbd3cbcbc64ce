"""The code of the first release, from this repository's history, for making stores as its users have them."""

import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support.cli import Result
from tests.support.servers import skip_or_fail

COMMIT = "cae34e2"

# Several commands share one process, since starting it takes longer than they do.
_COMMANDS = """
import json, sys
from tests.support.cli import run_cli
print(json.dumps([run_cli(*command) for command in json.loads(sys.argv[1])]))
"""


class Release:
    def __init__(self, folder):
        command = ["git", "archive", "--format=zip", COMMIT, "streams", "topics", "tests/support/cli.py"]
        try:
            archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=True).stdout
        except (OSError, subprocess.CalledProcessError):
            skip_or_fail(f"this needs git, and a clone whose history has commit {COMMIT}")
        with zipfile.ZipFile(io.BytesIO(archive)) as files:
            files.extractall(folder)
        (folder / "tests/__init__.py").touch()
        self._folder = folder

    def python(self, script, *arguments, env):
        variables = os.environ | env | {"PYTHONPATH": str(self._folder / "streams")}
        command = [sys.executable, "-c", script, *arguments]
        done = subprocess.run(command, cwd=self._folder, env=variables, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def commands(self, *commands, env):
        """A `Result` for each."""
        printed = self.python(_COMMANDS, json.dumps(commands, default=str), env=env)
        return [Result(*result) for result in json.loads(printed)]
