from contextlib import ExitStack

import pytest

from tests.support.cli import run_cli
from tests.support.desk import Desk


class ReadingDesk(Desk):
    def cli(self, *arguments, stdin=b""):
        return run_cli(*arguments, stdin=stdin, env=self.env)

    def csv(self, *arguments):
        """The lines that `scores` prints, without the header."""
        code, stdout, stderr = self.cli("scores", *arguments, "--format", "csv")
        assert code == 0, stderr
        return stdout.splitlines()[1:]

    def refusal(self, *arguments, stdin=b""):
        code, stdout, stderr = self.cli(*arguments, stdin=stdin)
        assert (code, stdout) == (2, ""), stderr
        return stderr


def _opener(folders):
    with ExitStack() as stack:

        def opened(definitions, records=None, **more):
            desk = stack.enter_context(ReadingDesk(folders.mktemp("desk"), definitions, **more))
            desk.collect(records)
            return desk

        yield opened


@pytest.fixture
def desk_of(tmp_path_factory):
    yield from _opener(tmp_path_factory)


@pytest.fixture(scope="module")
def shared_desk_of(tmp_path_factory):
    yield from _opener(tmp_path_factory)
