"""The Faust channels that the agents read: timer ticks, and whole batches of Kafka messages."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import faust

from scorestream.connectors.kafka.batch import Batch, Extent
from scorestream.runtime.worker import Worker

_DECODERS = 2  # one waits too often for the interpreter's lock


class Channel(faust.Channel[Any]):
    """Makes a value when its agent asks for one. So nothing waits in Faust's queues, which a rebalance empties."""

    def __init__(self, app: faust.App, label: str, values: AsyncGenerator[Any, None]) -> None:
        super().__init__(app, is_iterator=True)
        self._label, self.values = label, values

    async def __anext__(self) -> Any:
        return await anext(self.values)

    def clone(self, **_: Any) -> Self:
        return self

    def get_topic_name(self) -> str:
        """`faust agents` shows this, and leaves out an agent whose channel has none."""
        return self._label


@dataclass
class Tick:
    pause: float  # seconds until the next one, which the agent may change


@dataclass(frozen=True)
class Every:
    """A tick at once, and then after each pause, or sooner if the agent is woken."""

    seconds: float

    def __str__(self) -> str:
        return f"(every {self.seconds:g} s)"

    async def values(self, worker: Worker, name: str) -> AsyncGenerator[Tick, None]:
        alarm = worker.alarm(name)
        while not worker.stopping:
            alarm.clear()
            yield (tick := Tick(self.seconds))
            with suppress(TimeoutError):
                await asyncio.wait_for(alarm.wait(), tick.pause)


@dataclass
class DecodedBatch:
    """A batch as its source decoded it. It counts as consumed once the agent asks for the next."""

    source: Any
    extent: Extent
    value: Any


Ticks = AsyncIterable[Tick]
Stream = AsyncIterable[DecodedBatch]


@dataclass(frozen=True)
class Batches:
    """Batches in order, from the `feed` of `source(worker, name)`. Its `decode`, if any, runs on several at once."""

    source: Callable[[Worker, str], Any]

    def __str__(self) -> str:
        return "(batches from Kafka)"

    async def values(self, worker: Worker, name: str) -> AsyncGenerator[DecodedBatch, None]:
        """Reading, decoding and the agent's own step overlap, so that a backlog keeps the cores busy."""
        source = worker.resource(self.source, name)
        worker.feeds.append(feed := source.feed)
        worker.alarms[name], decoder = feed.nudge, getattr(source, "decode", lambda batch: batch)
        ahead: asyncio.Queue[asyncio.Task[DecodedBatch]] = asyncio.Queue()
        room, decoding = asyncio.Semaphore(_DECODERS + 1), 0
        idle = threading.Event()  # nothing is being decoded, so even a small batch is welcome
        idle.set()

        async def decode(batch: Batch[Any]) -> DecodedBatch:
            nonlocal decoding
            idle.clear()
            decoding += 1
            value = await worker.call(decoder, batch, name=f"{name} decoding", threads=_DECODERS)
            if not (decoding := decoding - 1):
                idle.set()
            return DecodedBatch(source, batch.extent, value)

        async def read() -> DecodedBatch:
            while True:
                await room.acquire()
                while not (batch := await worker.call(feed.next_batch, idle, name=f"{name} feed", timed=False)):
                    pass
                ahead.put_nowait(asyncio.create_task(decode(batch)))
                del batch
                await asyncio.sleep(0)  # so that `idle` is cleared before the next read

        reader = asyncio.create_task(read())
        reader.add_done_callback(ahead.put_nowait)  # what ended it ends the agent, after the batches before it
        try:
            while True:
                yield (batch := await (await ahead.get()))
                batch.value = None  # Faust and the agent hold on to the last batch
                feed.done(batch.extent)
                for topic, (messages, size) in batch.extent.sizes.items():
                    worker.meters.messages.labels(name, topic).inc(messages)
                    worker.meters.bytes.labels(name, topic).inc(size)
                room.release()
        finally:
            for task in (reader, *(ahead.get_nowait() for _ in range(ahead.qsize()))):
                if not task.cancel() and not task.cancelled():
                    task.exception()  # or asyncio would log it
