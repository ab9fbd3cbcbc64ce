"""Workers for tests: on a thread of this process, or as a process to be killed."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import Queue

from scorestream.clock import system_clock
from scorestream.runtime.run import run


@contextmanager
def running(settings, definitions, clock=system_clock):
    """Gives the Worker, and at the end stops it and raises what it failed with."""
    started = Queue()
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(run, settings, definitions, clock, on_start=started.put)
        outcome.add_done_callback(lambda _: started.put(None))
        worker = started.get()
        try:
            yield worker or outcome.result()
        finally:
            if worker:
                worker.stop()
            outcome.result()


@contextmanager
def process(*arguments, env, log=subprocess.DEVNULL):
    """The `scorestream` command, which is killed at the end if it still runs."""
    variables = os.environ | {"SCORESTREAM_HTTP": "127.0.0.1:0"} | env
    with subprocess.Popen([sys.executable, "-m", "scorestream", *arguments], env=variables, stderr=log) as child:
        try:
            yield child
        finally:
            child.kill()
