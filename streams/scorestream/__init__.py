"""Live indicator scores from record changes on Kafka."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scorestream.producer.aio import AIOProducer
    from scorestream.producer.limits import ProducerLimitError
    from scorestream.producer.wrapper import Producer
    from scorestream.runtime.hosting import install
    from scorestream.runtime.notebook import read_records, read_scores

__all__ = ["AIOProducer", "Producer", "ProducerLimitError", "install", "read_records", "read_scores"]

# Loaded on first use, so that the command line does not pay for Polars or the Kafka client.
_MODULES = {
    "AIOProducer": "producer.aio",
    "Producer": "producer.wrapper",
    "ProducerLimitError": "producer.limits",
    "install": "runtime.hosting",
    "read_records": "runtime.notebook",
    "read_scores": "runtime.notebook",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"scorestream.{_MODULES[name]}"), name)
