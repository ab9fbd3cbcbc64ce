"""Keeps an unforeseen failure to the build that has it, so that the edit or erasure that would mend it can go on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
import sqlalchemy as sa

from scorestream.errors import ScorestreamError

log = logging.getLogger(__name__)


class BuildFailed(ScorestreamError):
    """Computing a build's deltas or scores raised an error that no check foresaw."""


@contextmanager
def contained(*passed_on: type[Exception]) -> Iterator[None]:
    """Turns unforeseen errors into `BuildFailed`. Ours, the database's and those `passed_on` stay as they are."""
    foreseen: tuple[type[Exception], ...] = (ScorestreamError, sa.exc.SQLAlchemyError, *passed_on)
    try:
        yield
    except foreseen:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        log.debug("A build failed", exc_info=True)
        first_line = str(error).partition("\n")[0]
        raise BuildFailed(f"it failed with {type(error).__name__}: {first_line:.300}") from error
