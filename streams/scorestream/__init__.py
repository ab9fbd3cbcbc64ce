"""Live indicator scores from record changes on Kafka."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scorestream.producer.aio import AIOProducer
    from scorestream.producer.limits import ProducerLimitError
    from scorestream.producer.wrapper import Producer

__all__ = ["AIOProducer", "Producer", "ProducerLimitError"]

# Loaded on first use, so that the command line does not pay for the Kafka client.
_MODULES = {"AIOProducer": "aio", "Producer": "wrapper", "ProducerLimitError": "limits"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"scorestream.producer.{_MODULES[name]}"), name)
