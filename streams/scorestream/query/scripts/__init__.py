"""Running the users' Python functions. Worker processes import this package, so it loads nothing heavy."""

from typing import TYPE_CHECKING

from scorestream.errors import ScorestreamError

if TYPE_CHECKING:
    import polars as pl

    from scorestream.clock import Clock
    from scorestream.engine.scripts import RunScript
    from scorestream.model.definitions.model import Definitions
    from scorestream.storage.database import Store
    from scorestream.storage.streams import Stream


class ScriptHalted(ScorestreamError):
    """A script cannot be loaded, or has failed past the error limit. What needs it must wait where it is."""


def script_runner(
    store: "Store",
    definitions: "Definitions",
    clock: "Clock",
    *,
    stream: "Stream | None" = None,
    run_began: int | None = None,
) -> "RunScript":
    """Costs nothing until a script is called. Calls raise `ScriptHalted`, and must not be made within a write.

    With `stream`, a record that fails is an error of that table. Errors count from `run_began`, else by the hour.
    """

    def run(name: str, arguments: "pl.DataFrame", versions: "pl.DataFrame | None" = None) -> "pl.DataFrame":
        from scorestream.query.scripts.results import Failures, results_of

        failures = None
        if stream is not None and versions is not None:
            failures = Failures(store, stream.id, definitions.limits.max_errors, clock, run_began, name, versions)
        return results_of(store, definitions, name, arguments, failures)

    return run
