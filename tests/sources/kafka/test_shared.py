"""Plants that share a consumer, against a real broker."""

import threading
import time
import uuid
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest
from kafka import KafkaAdminClient, KafkaProducer
from structlog.testing import capture_logs

from ntlstream.errors import UserError
from ntlstream.sources.kafka import client as kafka_client
from ntlstream.sources.kafka import reader as kafka_reader
from ntlstream.sources.kafka import shared as kafka_shared
from ntlstream.sources.kafka import survey as kafka_survey
from ntlstream.sources.kafka.source import KafkaSource
from ntlstream.sources.source import StoredState
from tests.kafka_reader import QUICK, Reader, row, settings


class Plants:
    def __init__(self, address, stack):
        self.address, self.stack = address, stack
        self.limit()
        self.admin = stack.enter_context(closing(KafkaAdminClient(bootstrap_servers=address)))
        self.producer = stack.enter_context(KafkaProducer(bootstrap_servers=address))
        self.consumers = []  # that are open

    def limit(self, **changes):
        """For the readers that are opened from now on."""
        self.limits = replace(QUICK, **changes)
        self.shared = kafka_shared.Clusters(self.limits)

    def topics(self, count):
        names = [f"test-{uuid.uuid4().hex}" for _ in range(count)]
        self.admin.create_topics({n: {"num_partitions": 1} for n in names}, wait_for_metadata=True)
        return names

    def send(self, topic, messages):
        for sent in [self.producer.send(topic, message) for message in messages]:
            sent.get(30)

    def reader(self, topic, positions=None):
        reader = Reader(settings(self.address, topic), positions, self.shared, self.limits)
        return self.stack.enter_context(closing(reader))


@pytest.fixture
def plants(kafka_bootstrap, monkeypatch):
    with ExitStack() as stack:
        plants = Plants(kafka_bootstrap, stack)

        class Counted(kafka_reader.OwnReader):
            def __init__(self, *arguments, **options):
                super().__init__(*arguments, **options)
                plants.consumers.append(self)

            def close(self):
                plants.consumers.remove(self)
                super().close()

        monkeypatch.setattr(kafka_shared, "OwnReader", Counted)
        yield plants


def test_one_consumer_gives_each_plant_its_own_rows_as_plants_come_and_go(plants):
    topics, readers = plants.topics(3), []
    for number, topic in enumerate(topics):
        plants.send(topic, [row(second, 10 + number) for second in range(4)])
        readers.append(plants.reader(topic))
        assert readers[-1].values(4) == [10 + number] * 4
    readers[0].close()
    for topic in topics[:2]:
        plants.send(topic, map(row, range(4, 8)))
    assert readers[1].values(8)[4:] == [4, 5, 6, 7]
    assert plants.reader(topics[0], readers[0].batch.positions).values(4) == [4, 5, 6, 7]
    assert len(plants.consumers) == 1


def test_a_plant_is_woken_by_its_own_messages_alone(plants):
    topics, sources, woken = plants.topics(2), [], [threading.Event(), threading.Event()]
    for topic, event in zip(topics, woken, strict=True):
        config, stored = settings(plants.address, topic), StoredState(wake=event.set)
        sources.append(
            plants.stack.enter_context(closing(KafkaSource(config, stored, plants.shared)))
        )
        sources[-1].poll(0)
    plants.send(topics[1], [row(0)])
    assert woken[1].wait(60)
    assert sources[1].poll(0).positions[f"{topics[1]}/0"] == 1
    assert not woken[0].is_set()


def test_two_plants_read_one_topic_each_from_its_own_position(plants):
    [topic] = plants.topics(1)
    plants.send(topic, map(row, range(9)))
    first, second = plants.reader(topic), plants.reader(topic, {f"{topic}/0": 5})
    assert first.values(9) == list(range(9))
    assert second.values(4) == [5, 6, 7, 8]


def test_a_plant_that_takes_nothing_holds_up_no_other_and_little_memory(plants):
    plants.limit(queue_bytes=1)
    topics = plants.topics(2)
    stuck, busy = map(plants.reader, topics)
    stuck.until(lambda: stuck.batch.caught_up)
    for start in (0, 5, 10):
        for topic in topics:
            plants.send(topic, map(row, range(start, start + 5)))
        assert busy.values(start + 5) == list(range(start + 5))
    stuck.until(lambda: stuck.batch.positions[f"{topics[0]}/0"])
    assert stuck.batch.positions[f"{topics[0]}/0"] <= 5
    assert stuck.values(15) == list(range(15))


def test_data_that_breaks_the_client_stops_its_own_plant_alone(plants, monkeypatch):
    def breaking(records):
        if any(record.value == b"damaged" for record in records):
            raise OSError("bad codec")
        return kafka_client.as_messages(records)

    monkeypatch.setattr(kafka_reader, "as_messages", breaking)
    plants.limit(isolation_seconds=2)
    topics = plants.topics(4)
    hurt, *others = readers = [plants.reader(topic) for topic in topics]
    for reader in readers:
        reader.until(lambda: True)
    with capture_logs() as logs:
        plants.send(topics[0], [b"damaged"])
        for topic in topics[1:]:
            plants.send(topic, map(row, range(5)))
        assert [reader.values(5) for reader in others] == [list(range(5))] * 3
        assert not logs
    hurt.until(lambda: "bad codec" in (hurt.batch.trouble or ""))
    hurt.close()
    others[0].until(lambda: len(plants.consumers) == 1)
    plants.send(topics[1], map(row, range(5, 9)))
    assert others[0].values(9) == list(range(9))


def test_a_wrong_or_recreated_topic_concerns_its_own_plant_alone(plants):
    plants.limit(connect_seconds=2)
    kept, remade = topics = plants.topics(2)
    steady, upset = map(plants.reader, topics)
    with pytest.raises(UserError, match="no valid name"):
        KafkaSource(settings(plants.address, kept, topics=["a b"]), StoredState(), plants.shared)
    plants.send(remade, map(row, range(5)))
    upset.values(5)
    plants.admin.delete_topics([remade])
    upset.until(lambda: "does not exist" in (upset.batch.trouble or ""))
    plants.admin.create_topics({remade: {"num_partitions": 1}}, wait_for_metadata=True)
    with KafkaProducer(bootstrap_servers=plants.address) as producer:
        for second in range(5, 12):
            producer.send(remade, row(second))
    plants.send(kept, map(row, range(3)))
    assert upset.values(12) == list(range(12))
    assert (steady.values(3), steady.batch.trouble) == ([0, 1, 2], None)


def test_an_outage_does_not_give_each_plant_with_a_backlog_its_own_consumer(plants, monkeypatch):
    """With many plants, the limit for a stall runs out before the broker counts as lost."""
    [topic] = plants.topics(1)
    plants.limit(lost_seconds=600, stall_seconds=0)
    reader = plants.reader(topic)
    monkeypatch.setattr(kafka_survey._Admin, "survey", lambda *_: None)
    plants.send(topic, map(row, range(5)))
    reader.until(lambda: len(reader.rows))
    watch = reader.source._watch
    watch.latest = replace(watch.latest, offsets=dict.fromkeys(watch.latest.offsets, (0, 99)))
    assert [reader.source.poll(0.05).trouble for _ in range(3)] == [None] * 3
    watch.latest = replace(watch.latest, asked_at=time.monotonic())
    assert "delivers none" in reader.source.poll(0.05).trouble
