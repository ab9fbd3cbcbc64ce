"""Columns in few bytes a value, for what an index holds in memory."""

import polars as pl

from scorestream.clock import SECOND


class Dictionary:
    """Numbers texts from 0, in the order in which they are first seen."""

    def __init__(self) -> None:
        self._texts = pl.Series(dtype=pl.Categorical(pl.Categories.random()))  # the mapping lives while a series does

    def encode(self, texts: pl.Series) -> pl.Series:
        return texts.cast(self._texts.dtype).to_physical()

    def decode(self, numbers: pl.Series, coded: bool = False) -> pl.Series:
        texts = numbers.cast(pl.UInt32).cat.to(self._texts.dtype)
        return texts if coded else texts.cast(pl.String)


def in_seconds(instants: pl.Series) -> pl.Series | None:
    """In 32 bits; None unless all are whole seconds between 1970 and 2106, as those of most feeds are."""
    micros = instants.to_physical()
    seconds = (micros // SECOND).cast(pl.UInt32, strict=False)
    return seconds if in_micros(seconds).equals(micros) else None


def in_micros(seconds: pl.Series) -> pl.Series:
    return seconds.cast(pl.Int64) * SECOND
