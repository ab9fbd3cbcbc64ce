"""From a feed to its agent. Reading, decoding and handling overlap, so that a backlog keeps the cores busy."""

import asyncio
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic

from scorestream.kafka.batch import Batch, Context
from scorestream.kafka.feed import Feed

Put = Callable[[object], Awaitable[None]]  # returns once the agent has dealt with it
Call = Callable[[str, ThreadPoolExecutor, Callable[[], Any]], Awaitable[Any]]  # gives None if the worker stops

_DECODERS = 2  # one waits too often for the interpreter's lock


@dataclass
class Pump(Generic[Context]):
    role: str
    feed: Feed[Context]
    decode: Callable[[Batch[Context]], object]
    call: Call
    stopping: threading.Event

    async def run(self, put: Put) -> None:
        idle = threading.Event()  # nothing is being decoded, so even a small batch is welcome
        idle.set()
        decoding: set[asyncio.Future[Any]] = set()
        handing: deque[asyncio.Future[None]] = deque([asyncio.ensure_future(asyncio.sleep(0))])

        def decoded(work: asyncio.Future[Any]) -> None:
            decoding.remove(work)
            if not decoding:
                idle.set()

        async def hand_over(work: Awaitable[object], before: Awaitable[None]) -> None:
            await before
            if (ready := await work) is not None:
                await put(ready)

        with (
            ThreadPoolExecutor(1, f"feed-{self.role}") as reader,
            ThreadPoolExecutor(_DECODERS, f"decode-{self.role}") as decoders,
        ):
            while not self.stopping.is_set():
                while len(handing) > _DECODERS:
                    await handing.popleft()
                if batch := await self.call(f"{self.role} feed", reader, partial(self.feed.next_batch, idle)):
                    idle.clear()
                    work = asyncio.ensure_future(
                        self.call(f"{self.role} decoding", decoders, partial(self.decode, batch))
                    )
                    decoding.add(work)
                    work.add_done_callback(decoded)
                    handing.append(asyncio.ensure_future(hand_over(work, handing[-1])))
                    del batch, work
            await handing[-1]
