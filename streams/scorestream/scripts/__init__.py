"""Running the users' Python functions."""

import polars as pl

from scorestream.clock import Clock
from scorestream.definitions.model import Definitions
from scorestream.engine.scripts import RunScript
from scorestream.errors import ScorestreamError
from scorestream.store.database import Store


def script_runner(store: Store, definitions: Definitions, clock: Clock) -> RunScript:
    def run(name: str, arguments: pl.DataFrame) -> pl.DataFrame:
        raise ScorestreamError(f"cannot run the script '{name}': scripts are not supported yet")

    return run
