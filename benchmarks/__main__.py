"""Runs the suites, prints the table of medians, and saves the samples, the table and a chart."""

import argparse
import importlib
import json
import os
import pkgutil
import platform
import sys
import time
import traceback
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks import suites
from benchmarks.bench import Bench
from benchmarks.chart import chart
from benchmarks.figures import Sample, medians, number, table
from benchmarks.suites import backlog
from scorestream.errors import ScorestreamError


def main() -> int:
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    options = _options(known)
    saved = options.out / "figures.json"
    earlier = [Sample(**each) for each in json.loads(saved.read_text())["samples"]] if options.add else []
    samples: list[Sample] = []
    failed = []
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(TemporaryDirectory(prefix="scorestream-bench-")))
        bench = Bench(
            scratch, cleanup, options.changes, options.runs, options.contenders, options.variants, options.scale
        )
        for name in options.names or known:
            began = time.perf_counter()
            try:
                for sample in importlib.import_module(f"{suites.__name__}.{name}").run(bench):
                    print(f"{sample.case}: {sample.contender}: {number(sample.value)} {sample.unit}", file=sys.stderr)
                    samples.append(sample)
                    _save(_merged(earlier, samples), saved)
            except Exception as error:  # the other suites still run
                cause = error if isinstance(error, ScorestreamError) else traceback.format_exc()
                print(f"{name} failed: {cause}", file=sys.stderr)
                failed.append(name)
            print(f"{name} took {time.perf_counter() - began:.0f} s", file=sys.stderr)
    print(table(_merged(earlier, samples)))
    if failed:
        print(f"The table is incomplete. Failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


def _options(known: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"suites to run (default: all): {', '.join(known)}")
    add("--runs", type=_positive, default=Bench.runs, metavar="N", help="runs of each contender (%(default)s)")
    add("--changes", type=_positive, default=Bench.changes, metavar="N", help="size of the workload (%(default)s)")
    add("--scale", type=_positive, default=0, metavar="N", help="the larger size in scale (ten times --changes)")
    add("--contenders", nargs="+", default=[], choices=backlog.CONTENDERS, help="in backlog and latency, only these")
    add("--variants", nargs="+", default=[], choices=backlog.VARIANTS, help="in backlog, only these")
    add("--out", type=Path, default=Path("target/benchmarks"), metavar="DIR", help="where to save (%(default)s)")
    add("--add", action="store_true", help="keep the saved figures, but for those that are measured again")
    options = parser.parse_args()
    if unknown := sorted(set(options.names) - set(known)):
        parser.error(f"no suite is called {', '.join(unknown)}; there are {', '.join(known)}")
    if options.add and not (options.out / "figures.json").exists():
        parser.error(f"--add: {options.out} holds no figures yet")
    return options


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number, 1 or more")
    return int(text)


def _merged(earlier: list[Sample], new: list[Sample]) -> list[Sample]:
    measured = {(sample.case, sample.contender) for sample in new}
    cases = list(dict.fromkeys(sample.case for sample in earlier + new))
    kept = [sample for sample in earlier if (sample.case, sample.contender) not in measured]
    return sorted(kept + new, key=lambda sample: cases.index(sample.case))


def _save(samples: list[Sample], path: Path) -> None:
    machine = {
        "platform": platform.platform(),
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "python": platform.python_version(),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"machine": machine, "samples": [asdict(each) for each in samples]}, indent=1) + "\n")
    path.with_suffix(".md").write_text(table(samples) + "\n")
    path.with_suffix(".svg").write_text(chart(medians(samples)))


if __name__ == "__main__":
    sys.exit(main())
