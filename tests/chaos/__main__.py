"""A seeded fault run on Kafka and PostgreSQL servers of its own. It exits 1 if it ends with any difference."""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

from scorestream.local.broker import LocalBroker
from tests.chaos.trial import trial
from tests.support.postgres import PostgresServer


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200, help="the least number that must strike")
    parser.add_argument("--unfenced", action="store_true", help="remove intake's comparison of offsets, to see it fail")
    options = parser.parse_args()
    folder, began = Path(tempfile.mkdtemp(prefix="scorestream-chaos-")), time.monotonic()

    def say(line):
        print(f"{time.monotonic() - began:4.0f} s  {line}", file=sys.stderr, flush=True)

    say(f"the workers' logs are in {folder}, and stay if the run fails")
    with LocalBroker() as broker, PostgresServer() as database:
        outcome = trial(
            folder, broker, database, seed=options.seed, faults=options.faults, fenced=not options.unfenced, say=say
        )
    for name, times in sorted(outcome.faults.items()):
        print(f"{times:4}  {name}")
    print(
        f"Seed {options.seed}: {outcome.faults.total()} faults in {time.monotonic() - began:.0f} s,",
        f"{outcome.messages:,} messages, {outcome.aborted:,} aborted transactions, {outcome.scores:,} scores compared,",
        f"{len(outcome.problems):,} differences",
    )
    if outcome.problems:
        sys.exit("\n".join(outcome.problems[:20]))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
