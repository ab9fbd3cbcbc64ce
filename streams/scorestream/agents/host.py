"""Faust as the host of agents, with its own Kafka client off: confluent-kafka feeds them whole batches."""

import logging
import tempfile
from typing import Any

import faust
import mode
from faust.app.base import BootStrategy
from mode.utils.queues import FlowControlEvent, ThrowableQueue


class _WithoutKafka(BootStrategy):
    enable_kafka = False
    enable_web = False


class _App(faust.App):
    BootStrategy = _WithoutKafka


class Inbox(faust.Channel[Any]):
    """A channel with a flow control of its own, since Faust's stays suspended until it has joined a group."""

    @property
    def queue(self) -> ThrowableQueue[Any]:
        if self._queue is None:
            self._queue = ThrowableQueue(flow_control=FlowControlEvent(initially_suspended=False))
        return self._queue


def make_app(name: str) -> faust.App:
    """Call it within the event loop that is to run the app."""
    for chatty in ("faust", "mode", __name__):  # the app logs under the name of its class's module
        logging.getLogger(chatty).setLevel(logging.ERROR)
    # The default supervisor would drop the failed batch and carry on.
    return _App(
        name, datadir=tempfile.gettempdir(), tabledir=tempfile.gettempdir(), agent_supervisor=mode.CrashingSupervisor
    )
