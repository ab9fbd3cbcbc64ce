"""A seeded run of Debezium on servers of its own. It exits 1 if a score differs from the database's own GROUP BY."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from scorestream.local.broker import LocalBroker
from tests.debezium.trial import trial
from tests.debezium.upstream import MariaDb, Postgres
from tests.support.connect import Connect
from tests.support.mariadb import MariaDbServer
from tests.support.postgres import PostgresServer

_DATABASES = {"postgres": (partial(PostgresServer, logical=True), Postgres), "mariadb": (MariaDbServer, MariaDb)}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.debezium", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--database", choices=_DATABASES, help="only this one")
    parser.add_argument("--commit", help="score with this commit's code, instead of the checkout's")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="scorestream-debezium-"))
    print(f"The logs are in {folder}, and stay if the run fails", file=sys.stderr)
    sources = _sources_at(options.commit, folder) if options.commit else None
    names = [options.database] if options.database else _DATABASES
    if sum(_run(name, folder / name, options.seed, sources) for name in names):
        sys.exit(1)
    shutil.rmtree(folder)


def _sources_at(commit, folder):
    archive = subprocess.check_output(["git", "archive", commit, "streams", "topics"], cwd=Path(__file__).parents[2])
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder / "streams"


def _run(name, folder, seed, sources):
    """The number of differences."""
    began = time.monotonic()

    def say(line):
        print(f"{time.monotonic() - began:4.0f} s  {name}: {line}", file=sys.stderr, flush=True)

    folder.mkdir()
    server, upstream = _DATABASES[name]
    with server() as database, LocalBroker() as broker, Connect(name, broker.address, folder) as connect:
        outcome = trial(folder, upstream(database, connect, broker.address), seed=seed, sources=sources, say=say)
    for step, lines in sorted(outcome.differences.items()):
        print(f"{len(lines):5,} of {outcome.scores[step]:5,}  {step}", *lines[:3], sep="\n" + " " * 18)
    differences = sum(map(len, outcome.differences.values()))
    print(
        f"Seed {seed}, {name}: {time.monotonic() - began:.0f} s, {outcome.events:,} events",
        f"({outcome.repeated:,} sent again), {outcome.scores.total():,} scores compared, {differences:,} differences",
        flush=True,
    )
    return differences


if __name__ == "__main__":
    main()
