"""The producer for asyncio programs."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any, Self, TypeVar

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from scorestream.producer.counting import OnDelivery
from scorestream.producer.wrapper import Producer

T = TypeVar("T")

_POLL_SECONDS = 0.05
_EVENT_CALLBACKS = ("error_cb", "stats_cb", "throttle_cb")


class AIOProducer:
    """Stands in for `confluent_kafka.aio.AIOProducer`, takes the arguments of `Producer` too, and can send headers.

    Make it inside a running loop. It polls by itself, and delivery and event callbacks run on the loop.
    `batch_size` and `buffer_timeout` have no effect, since messages go straight to the client, which batches them.
    """

    def __init__(
        self,
        producer_conf: dict[str, Any] | None = None,
        max_workers: int = 4,
        executor: Executor | None = None,
        batch_size: int = 1000,
        buffer_timeout: float = 1.0,
        **options: Any,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self.executor = executor or ThreadPoolExecutor(max_workers, "scorestream-producer")
        self._owns_executor = executor is None
        options = {**(producer_conf or {}), **options}
        for name in _EVENT_CALLBACKS:
            if options.get(name):
                options[name] = partial(self._loop.call_soon_threadsafe, self._call_back, options[name])
        self._default_callback = options.pop("on_delivery", None)
        self._only_errors = str(options.pop("delivery.report.only.error", False)).lower() == "true"
        self._producer = Producer(**options)
        self._reports: deque[tuple[asyncio.Future[Message], OnDelivery | None, KafkaError | None, Message]] = deque()
        self._callback_tasks: set[asyncio.Task[object]] = set()
        self._turn = asyncio.Lock()
        self._closing = False
        self._polling = self._loop.create_task(self._keep_polling())

    async def produce(
        self,
        topic: str,
        value: str | bytes | None = None,
        key: str | bytes | None = None,
        partition: int = -1,
        callback: OnDelivery | None = None,
        on_delivery: OnDelivery | None = None,
        timestamp: int = 0,
        headers: Any = None,
    ) -> asyncio.Future[Message]:
        """Queues a message, waiting for room. The future gives the delivered message, or raises `KafkaException`."""
        delivery: asyncio.Future[Message] = self._loop.create_future()
        callback = callback or on_delivery or self._default_callback

        def note(error: KafkaError | None, message: Message) -> None:
            self._reports.append((delivery, callback, error, message))

        async with self._turn:  # so that a send which waits for room is not overtaken
            while True:
                was_empty = len(self._producer) == 0
                try:
                    self._producer.produce(topic, value, key, partition, note, None, timestamp, headers)
                    return delivery
                except BufferError:
                    if was_empty:  # the message is larger than the whole queue
                        raise
                    await self.poll(_POLL_SECONDS)

    async def poll(self, timeout: float = 0) -> int:
        return await self._call(self._producer.poll, timeout)

    async def flush(self, timeout: float = -1) -> int:
        return await self._call(self._producer.flush, timeout)

    async def purge(self, in_queue: bool = True, in_flight: bool = True, blocking: bool = True) -> None:
        await self._call(self._producer.purge, in_queue, in_flight, blocking)

    async def list_topics(self, topic: str | None = None, timeout: float = -1) -> Any:
        return await self._call(self._producer.list_topics, topic, timeout)

    async def cluster_id(self, timeout: float = -1) -> str:
        return await self._call(self._producer.cluster_id, timeout)

    async def init_transactions(self, timeout: float = -1) -> None:
        await self._call(self._producer.init_transactions, timeout)

    async def begin_transaction(self) -> None:
        await self._call(self._producer.begin_transaction)

    async def send_offsets_to_transaction(
        self, positions: list[TopicPartition], group_metadata: Any, timeout: float = -1
    ) -> None:
        await self._call(self._producer.send_offsets_to_transaction, positions, group_metadata, timeout)

    async def commit_transaction(self, timeout: float = -1) -> None:
        await self._call(self._producer.commit_transaction, timeout)

    async def abort_transaction(self, timeout: float = -1) -> None:
        await self._call(self._producer.abort_transaction, timeout)

    async def set_sasl_credentials(self, username: str, password: str) -> None:
        await self._call(self._producer.set_sasl_credentials, username, password)

    async def close(self) -> None:
        """Delivers what is queued, aborts an open transaction and sends the last report."""
        if self._closing:
            return
        self._closing = True
        await asyncio.wait([self._polling])
        async with self._turn:
            await self._call(self._producer.close)
        if self._owns_executor:
            self.executor.shutdown(wait=False)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __len__(self) -> int:
        return len(self._producer)

    def __bool__(self) -> bool:
        return True

    async def _keep_polling(self) -> None:
        while not self._closing:
            await self.poll(_POLL_SECONDS)

    async def _call(self, blocking: Callable[..., T], *arguments: object) -> T:
        """Delivery reports cross to the loop together when the call ends: waking it for each would cost far more."""
        try:
            return await self._loop.run_in_executor(self.executor, blocking, *arguments)
        finally:
            while self._reports:
                self._resolve(*self._reports.popleft())

    def _resolve(
        self, delivery: asyncio.Future[Message], callback: OnDelivery | None, error: KafkaError | None, message: Message
    ) -> None:
        if callback is not None and (error is not None or not self._only_errors):
            self._loop.call_soon(self._call_back, callback, error, message)
        if delivery.cancelled():
            return
        if error is None:
            delivery.set_result(message)
        else:
            delivery.set_exception(KafkaException(error))

    def _call_back(self, callback: Callable[..., object], *arguments: object) -> None:
        if asyncio.iscoroutine(result := callback(*arguments)):
            task = self._loop.create_task(result)
            self._callback_tasks.add(task)
            task.add_done_callback(self._callback_tasks.discard)
