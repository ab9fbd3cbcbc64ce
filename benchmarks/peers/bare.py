"""A consumer that parses each message and does nothing with it."""

import sys

import orjson
from confluent_kafka import Consumer


def main(brokers: str, topic: str, group: str, changes: int) -> None:
    consumer = Consumer(
        {"bootstrap.servers": brokers, "group.id": group, "auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10}
    )
    consumer.subscribe([topic])
    read = 0
    while read < changes:
        messages = consumer.consume(min(1000, changes - read), 1)
        if messages and not read:
            print("reading from", topic, flush=True)
        for message in messages:
            orjson.loads(message.value() or b"")
        read += len(messages)
    print("caught up", flush=True)
    consumer.close()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]))
