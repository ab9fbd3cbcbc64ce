"""Messages to a batch's columns."""

from confluent_kafka import OFFSET_STORED, Message

from scorestream.connectors.kafka.batch import BatchBuilder, Extent

A0, A2, B0, B1 = PARTITIONS = [("a", 0), ("a", 2), ("b", 0), ("b", 1)]


def message(partition, offset, value, time=-1):
    return Message(*partition, offset, key=b"%d" % offset, value=value, timestamp=(1, time))


def test_messages_of_several_topics_keep_their_places_and_null_stays_apart_from_empty():
    read = BatchBuilder(PARTITIONS)
    read.add([message(B1, 7, b"seven", 70), message(A2, 3, None, 30)])
    read.add([])
    read.add([message(A2, 5, b""), message(B0, 0, b"zero", 1)])
    read.ends[B1] = 9  # past a transaction's marker

    batch = read.batch("context", {A0: 4, A2: 3, B0: 0, B1: 6})

    assert [batch.partitions[index] for index in batch.partition_indexes] == [B1, A2, A2, B0]
    assert (batch.offsets.tolist(), batch.times.tolist()) == ([7, 3, 5, 0], [70, 30, -1, 1])
    assert batch.values.to_list() == [b"seven", None, b"", b"zero"]
    assert [one.key() for one in batch.messages] == [b"7", b"3", b"5", b"0"]
    assert batch.extent == Extent({A2: range(3, 6), B0: range(1), B1: range(6, 9)}, {"a": (2, 0), "b": (2, 9)})


def test_an_end_alone_makes_a_batch():
    read = BatchBuilder(PARTITIONS)
    assert read.is_empty
    read.ends[A2] = 4
    assert not read.is_empty
    assert read.batch("context", dict.fromkeys(PARTITIONS, 3)).extent == Extent({A2: range(3, 4)}, {})


def test_large_values_count_towards_the_size():
    read = BatchBuilder([A0])
    read.add([message(A0, offset, bytes(100_000)) for offset in range(3)])
    assert read.size >= 300_000


def test_a_silent_partition_that_is_read_from_the_groups_offset_has_no_span():
    """Or the end of that span would be committed, and take the group back to the partition's beginning."""
    read = BatchBuilder([B0, B1])
    read.add([message(B0, 40, b"call")])
    assert read.batch("context", dict.fromkeys([B0, B1], OFFSET_STORED)).extent.spans.keys() == {B0}
