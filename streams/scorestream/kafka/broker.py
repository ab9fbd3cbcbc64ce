"""The name under which users' programs import the local broker."""

from scorestream.local.broker import LocalBroker

__all__ = ["LocalBroker"]
