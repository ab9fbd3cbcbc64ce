"""`scorestream` commands as real processes that start at once, being forked from one that has done the imports."""

import multiprocessing
import os
import signal
from contextlib import suppress

_FORKS = multiprocessing.get_context("forkserver")


class Forked:
    """Runs from now on, and is killed at the end of a `with` block. `prepare` is called first, in the process."""

    def __init__(self, *arguments, env, log, prepare=None):
        _FORKS.set_forkserver_preload(["tests.support.preload"])
        self.log = log
        log.touch()
        variables = {"SCORESTREAM_HTTP": "127.0.0.1:0", "SCORESTREAM_LOG_FORMAT": "plain"} | env
        self._process = _FORKS.Process(target=_main, args=(arguments, variables, log, prepare))
        self._process.start()
        self.pid = self._process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def status(self):
        """None while it runs, and a signal's negative number if one ended it."""
        return self._process.exitcode

    @property
    def said(self):
        return self.log.read_text()

    def signal(self, number):
        if self.status is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def wait(self, timeout=90):
        self._process.join(timeout)
        return self.status

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        self.signal(signal.SIGKILL)
        self.wait()


def _main(arguments, variables, log, prepare):
    import faulthandler

    from scorestream.cli.main import main

    with log.open("ab") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)  # shows where a worker hangs
    for name in [name for name in os.environ if name.startswith("SCORESTREAM_")]:
        del os.environ[name]
    os.environ.update({name: str(value) for name, value in variables.items()})
    if prepare:
        prepare()
    main(arguments)
