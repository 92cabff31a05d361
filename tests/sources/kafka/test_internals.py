"""Batches that are kept whole, against the client's own way through the same bytes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError
from kafka.protocol.consumer import FetchRequest
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords

from ntlstream.sources.kafka.client import REPLAYED, as_messages
from ntlstream.sources.kafka.internals import _FetchPartition, _PartitionRecords

# Lengths and times on both sides of where a varint takes another byte.
BYTES = st.sampled_from([None, *(bytes(n) for n in (0, 1, 55, 63, 64, 8191, 8192)), b"\xff" * 9])
RECORD = st.tuples(
    st.sampled_from([0, 1, 63, 64, 9000, 2**40]),
    BYTES,
    BYTES,
    st.sampled_from([[], [], [], [REPLAYED], [("trace", b"")], [("trace", None)]]),
)


def batch(records, first=0, codec=0, step=1):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 1 << 30)
    for number, record in enumerate(records):
        builder.append(number * step, *record)
    return first.to_bytes(8) + bytes(builder.build())[8:]


def read(kind, fetched, offset=0):
    records = kind(offset, TopicPartition("t", 0), MemoryRecords(fetched))
    return as_messages(records.take()), records.next_fetch_offset


@given(
    st.lists(st.lists(RECORD, min_size=1, max_size=4), min_size=1, max_size=3),
    st.integers(0, 4),
    st.sampled_from([1, 40]),
    st.sampled_from([0, 0, 1, 50]),
)
def test_the_messages_and_the_position_are_the_clients(batches, codec, step, offset):
    fetched = b"".join(batch(each, 200 * n, codec, step) for n, each in enumerate(batches))
    ours = read(_PartitionRecords, fetched, offset)
    assert ours == read(Fetcher.PartitionRecords, fetched, offset)


def test_a_changed_byte_fails_the_checksum():
    fetched = batch([(0, None, b"12.5", []), (0, None, b"13.5", [])])
    assert [each.value for each in read(_PartitionRecords, fetched)[0]] == [b"12.5", b"13.5"]
    with pytest.raises(CorruptRecordError, match="crc"):
        read(_PartitionRecords, fetched.replace(b"13.5", b"18.5"))


@pytest.mark.parametrize("version", range(4, 13))
def test_a_fetch_asks_for_a_partition_as_the_clients_own_class_does(version):
    def encoded(kind):
        asked = {"current_leader_epoch": 2, "last_fetched_epoch": 1, "partition_max_bytes": 9}
        partitions = [kind(partition=3, fetch_offset=2**40, **asked)]
        topic = FetchRequest.FetchTopic(topic="t", partitions=partitions)
        return bytes(FetchRequest(topics=[topic], version=version).encode())

    assert encoded(_FetchPartition) == encoded(FetchRequest.FetchTopic.FetchPartition)
