"""Instants as commands print them."""

from scorestream.clock import to_datetime


def utc(instant: int | None) -> str | None:
    return None if instant is None else f"{to_datetime(instant):%Y-%m-%dT%H:%M:%SZ}"
