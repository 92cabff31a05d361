"""A consumer that reads given partitions from given offsets."""

from collections.abc import Collection
from typing import NamedTuple

from kafka import KafkaConsumer, TopicPartition

from ntlstream.config.kafka import KafkaSettings
from ntlstream.sources.kafka.client import CONSUMER, as_messages, connect
from ntlstream.sources.kafka.internals import keep_batches_whole, positions
from ntlstream.sources.payloads.message import RawMessage

Offsets = dict[TopicPartition, int]


class Fetched(NamedTuple):
    messages: dict[TopicPartition, list[RawMessage]]
    reached: Offsets  # each partition's next offset


class OwnReader:
    """A reader with a consumer of its own, which fetches up to `fetch_bytes` of each partition."""

    def __init__(self, settings: KafkaSettings, offsets: Offsets, fetch_bytes: int) -> None:
        self._consumer = connect(
            KafkaConsumer, settings, **CONSUMER, max_partition_fetch_bytes=fetch_bytes
        )
        keep_batches_whole(self._consumer)
        self._paused: set[TopicPartition] = set()
        self.assign(offsets)

    def assign(self, offsets: Offsets) -> None:
        """Read these partitions and no others, each from its offset."""
        self._consumer.resume(*self._paused)
        self._consumer.assign(list(offsets))
        self._paused = set()
        for place, offset in offsets.items() - positions(self._consumer).items():
            self._consumer.seek(place, offset)
        self.reached = offsets

    def fetch(self, timeout: float, paused: Collection[TopicPartition]) -> Fetched:
        """Once this has raised, the reader is of no more use and must be closed."""
        if (paused := set(paused)) != self._paused:
            self._consumer.resume(*(self._paused - paused))
            self._consumer.pause(*paused)
            self._paused = paused
        records = self._consumer.poll(timeout_ms=timeout * 1000)
        # Not the last record's offset: transactions leave markers after it.
        self.reached = reached = positions(self._consumer)
        return Fetched({place: as_messages(own) for place, own in records.items()}, reached)

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)
