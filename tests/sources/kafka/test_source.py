"""KafkaSource against a real broker."""

import json
import time
import uuid
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

import numpy as np
import pytest
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition
from kafka.errors import (
    CoordinatorLoadInProgressError,
    CoordinatorNotAvailableError,
    NotCoordinatorError,
)
from structlog.testing import capture_logs

from ntlstream.errors import UserError
from ntlstream.records import Expect
from ntlstream.sources.payloads.mapper import Mapper
from ntlstream.times import SECOND
from tests.kafka_reader import QUICK, START, Reader, row, settings


class Topic:
    def __init__(self, address, stack):
        self.address, self.stack = address, stack
        self.name = f"test-{uuid.uuid4().hex}"
        self.admin = stack.enter_context(closing(KafkaAdminClient(bootstrap_servers=address)))

    def create(self, partitions=1):
        self.admin.create_topics(
            {self.name: {"num_partitions": partitions}}, wait_for_metadata=True
        )
        return self

    def send(self, messages, partition=0, **options):
        with KafkaProducer(bootstrap_servers=self.address, linger_ms=20, **options) as producer:
            sent = [producer.send(self.name, m, key=b"k", partition=partition) for m in messages]
            for future in sent:
                future.get(30)

    def reader(self, positions=None, limits=QUICK, **source):
        config = settings(self.address, self.name, **source)
        return self.stack.enter_context(closing(Reader(config, positions, limits=limits)))


@pytest.fixture
def topic(kafka_bootstrap):
    with ExitStack() as stack:
        yield Topic(kafka_bootstrap, stack)


def errors_in(logs):
    return [entry for entry in logs if entry["log_level"] == "error"]


def test_every_codec_is_read_from_the_earliest_offset(topic):
    topic.create()
    for index, codec in enumerate([None, "gzip", "snappy", "lz4", "zstd"]):
        topic.send(map(row, range(50 * index, 50 * index + 50)), compression_type=codec)
    reader = topic.reader()
    assert reader.values(250) == list(range(250))
    assert reader.batch.caught_up
    assert reader.batch.positions[f"{topic.name}/0"] == 250


def test_stored_positions_resume_and_reach_lag_dashboards(topic):
    topic.create().send(map(row, range(10)))
    first = topic.reader()
    first.values(10)
    first.source.committed(first.batch.positions)
    place, group = TopicPartition(topic.name, 0), f"ntlstream.{topic.name}"

    starting = CoordinatorNotAvailableError, CoordinatorLoadInProgressError, NotCoordinatorError

    def shown():
        with suppress(*starting):
            return topic.admin.list_group_offsets({group: [place]})[group][place].offset

    first.until(lambda: shown() == 10)
    topic.send(map(row, range(10, 20)))
    assert topic.reader(first.batch.positions).values(10) == list(range(10, 20))


def test_a_backlog_of_readings_over_partitions_gives_whole_rows(topic):
    limits = replace(QUICK, fetch_bytes=1, pacing=replace(QUICK.pacing, max_ahead=100))
    topic.create(partitions=4)  # the last stays empty
    for partition, tags in enumerate(["a", "bcd", "ef"]):
        readings = [
            {"time": START // SECOND + second, "tag": tag, "value": second + ord(tag) / 1000}
            for second in range(600)
            for tag in tags
        ]
        topic.send([json.dumps(reading).encode() for reading in readings], partition)
    reader = topic.reader(limits=limits, payload="reading")
    reader.until(lambda: len(reader.rows) == 600)
    expected = np.arange(600)[:, None] + np.array([ord(tag) for tag in "abcdef"]) / 1000
    np.testing.assert_array_equal(reader.rows.with_tags(tuple("abcdef")).values, expected)
    assert not reader.rejections


def test_bad_messages_and_tombstones_cost_only_themselves(topic):
    far = json.dumps({"time": "2150-01-01T00:00:00Z", "x": 9}).encode()
    topic.create().send([row(0), b"\xff\x00", None, row(1), far, b"", row(2)])
    reader = topic.reader()
    assert reader.values(3) == [0, 1, 2]
    assert [(r.reason, r.count) for r in reader.rejections] == [("unreadable", 2), ("future", 1)]


def test_aborted_transactions_are_unseen_and_their_markers_are_no_backlog(topic):
    topic.create()
    with KafkaProducer(bootstrap_servers=topic.address, transactional_id=topic.name) as producer:
        producer.init_transactions()
        for value, end in [(99, producer.abort_transaction), (None, producer.commit_transaction)]:
            producer.begin_transaction()
            for second in range(4):
                producer.send(topic.name, row(second, value)).get(30)
            end()
    reader = topic.reader()
    assert reader.values(4) == [0, 1, 2, 3]
    assert reader.batch.caught_up


def test_a_missing_topic_is_named_once_and_waited_for_but_not_created(topic):
    with capture_logs() as logs:
        reader = topic.reader()
        waited = time.monotonic() + 0.5
        reader.until(lambda: time.monotonic() > waited)
        assert topic.name not in topic.admin.list_topics()
        topic.create().send(map(row, range(5)))
        assert reader.values(5) == list(range(5))
    assert [entry["event"] for entry in logs] == ["the topic does not exist; waiting for it"]


def test_a_new_partition_is_read(topic):
    topic.create().send(map(row, range(5)))
    reader = topic.reader()
    reader.values(5)
    topic.admin.create_partitions({topic.name: 2})
    reader.until(lambda: f"{topic.name}/1" in reader.batch.positions)
    topic.send(map(row, range(5, 10)), partition=1)
    assert reader.values(10) == list(range(10))


def test_a_topic_dropped_from_the_settings_holds_up_no_row(topic):
    topic.create().send(map(row, range(5)))
    reader = topic.reader({"former/0": 7, "former/id": 1})
    reader.grid.feed([Expect("former/0")])
    assert reader.values(5) == list(range(5))


def test_messages_lost_to_retention_are_counted(topic):
    topic.create().send(map(row, range(20)))
    topic.admin.delete_records({TopicPartition(topic.name, 0): 12})
    with capture_logs() as logs:
        assert topic.reader({f"{topic.name}/0": 5}).values(8) == list(range(12, 20))
    [error] = errors_in(logs)
    assert "deleted before they were read" in error["event"]
    assert error["messages"] == 7


@pytest.mark.parametrize("running", [False, True])
def test_a_recreated_topic_is_read_from_its_start(topic, running):
    topic.create().send(map(row, range(5)))
    reader = topic.reader()
    reader.values(5)
    with capture_logs() as logs:
        topic.admin.delete_topics([topic.name])
        reader.until(lambda: any("does not exist" in entry["event"] for entry in logs))
        topic.create().send(map(row, range(5, 20)))
        if running:
            assert reader.values(20) == list(range(20))
        else:
            assert topic.reader(reader.batch.positions).values(15) == list(range(5, 20))
    [error] = errors_in(logs)
    assert "recreated" in error["event"]


def test_a_message_of_100_mb_is_skipped_and_reading_goes_on(topic):
    big = {"num_partitions": 1, "configs": {"max.message.bytes": str(200 << 20)}}
    topic.admin.create_topics({topic.name: big}, wait_for_metadata=True)
    topic.send([row(0), b"[" * 10**8, row(1), row(2)], max_request_size=200 << 20)
    reader = topic.reader()
    assert reader.values(3) == [0, 1, 2]
    assert ["bytes" in rejection.detail for rejection in reader.rejections] == [True]


def test_messages_wait_while_they_cannot_be_decoded(topic, monkeypatch):
    def unavailable(mapper, message):
        raise UserError("Cannot get schema 7")

    topic.create().send(map(row, range(5)))
    with capture_logs() as logs, monkeypatch.context() as patch:
        patch.setattr(Mapper, "__call__", unavailable)
        reader = topic.reader()
        reader.until(lambda: errors_in(logs))
    assert reader.batch.positions[f"{topic.name}/0"] == 0
    assert reader.values(5) == list(range(5))
