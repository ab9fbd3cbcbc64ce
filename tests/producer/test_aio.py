import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.aio import AIOProducer as Theirs

from scorestream import AIOProducer
from scorestream.producer.report import Totals
from tests.support.kafka import read_all, unique
from tests.support.reports import reported, weigh


@pytest.fixture
def run(config, kafka_settings):
    async def within(work, options):
        async with AIOProducer(config, report_topic=kafka_settings.topic("producer-reports"), **options) as producer:
            await work(producer)

    return lambda work, **options: asyncio.run(within(work, options))


def test_it_has_every_method_of_confluents():
    assert {name for name in dir(Theirs) if not name.startswith("_")} <= set(dir(AIOProducer))


def test_it_takes_the_arguments_of_confluents_in_their_order():
    theirs, ours = (inspect.signature(kind).parameters.values() for kind in (Theirs, AIOProducer))
    assert [(one.name, one.kind) for one in theirs] == [(one.name, one.kind) for one in ours][:-1]


def test_an_executor_that_is_given_is_used_and_left_open(run, topic):
    async def work(producer):
        assert (await (await producer.produce(topic, "value"))).offset() == 0
        assert any(thread.name.startswith("theirs") for thread in threading.enumerate())

    with ThreadPoolExecutor(1, "theirs") as executor:
        run(work, executor=executor, max_workers=2, batch_size=10, buffer_timeout=0.1)
        assert executor.submit(int).result() == 0


def test_futures_give_the_message_or_the_failure(run, topic, kafka_settings):
    threads = []

    async def delivered(error, message):
        threads.append(threading.current_thread())

    async def work(producer):
        failing = await producer.produce(topic, "lost", partition=9)
        delivery = await producer.produce(topic, "value", "key", headers={"h": "é"}, on_delivery=delivered)
        assert (await delivery).offset() == 0
        with pytest.raises(KafkaException, match="UNKNOWN_PARTITION"):
            await failing

    run(work)
    assert threads == [threading.current_thread()]
    assert reported(kafka_settings) == Totals(*weigh(read_all(kafka_settings, topic)), failed=1)


def test_sends_wait_for_room_in_their_order(run, topic, kafka_settings):
    values = [b"%d" % number for number in range(20)]

    async def work(producer):
        await asyncio.gather(*(producer.produce(topic, value) for value in values))
        await producer.flush()
        with pytest.raises(BufferError):
            await producer.produce(topic, bytes(2000))

    run(work, **{"queue.buffering.max.messages": 5, "queue.buffering.max.kbytes": 1})
    assert [message.value() for message in read_all(kafka_settings, topic)] == values


def test_transactions(run, topic, kafka_settings):
    async def work(producer):
        await producer.init_transactions()
        for end in (producer.abort_transaction, producer.commit_transaction):
            await producer.begin_transaction()
            await (await producer.produce(topic, end.__name__))
            await end()

    run(work, **{"transactional.id": unique()})
    assert reported(kafka_settings) == Totals(1, len("commit_transaction"), aborted=1)
