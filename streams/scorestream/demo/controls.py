"""The demo's run of control indicators."""

from collections.abc import Callable

from scorestream.analytics.snapshot import Reader
from scorestream.cli.output import print_rows
from scorestream.controls.lists import listed
from scorestream.controls.planning import begin_run
from scorestream.controls.queues import work_through

_SHOWN = ("item", "template", "outcome", "value", "target")


def show_run(reader: Reader, wait_until: Callable[[Callable[[], bool]], object] | None = None) -> None:
    """Runs every indicator and prints the results. With `wait_until`, workers do the work, through Kafka."""
    begun = begin_run(reader, queued=wait_until is not None)

    def summary() -> dict[str, int]:
        with reader.store.read() as connection:
            return listed(connection, "runs", {"id": begun.run.id}).dicts()[0]

    if wait_until:
        wait_until(lambda: not summary()["batches_left"])
    else:
        work_through(reader, begun.run.id, begun)
    with reader.store.read() as connection:
        results = listed(connection, "results", {"run": begun.run.id}).dicts()
        issues, tasks = (listed(connection, subject, {"state": "open"}, 1).total for subject in ("issues", "tasks"))
    print_rows(_SHOWN, [[result[name] for name in _SHOWN] for result in results])
    print(f"Open issues: {issues}. Open tasks: {tasks}.")
