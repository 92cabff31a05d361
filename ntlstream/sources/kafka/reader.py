"""A consumer that reads given partitions from given offsets."""

from collections.abc import Collection
from typing import Any, NamedTuple, Protocol

from kafka import KafkaConsumer, TopicPartition

from ntlstream.config.inputs import KafkaSettings
from ntlstream.sources.kafka.client import CONSUMER, as_messages, connect
from ntlstream.sources.payloads.message import RawMessage

Offsets = dict[TopicPartition, int]


class Fetched(NamedTuple):
    messages: dict[TopicPartition, list[RawMessage]]
    reached: Offsets  # where each partition goes on


class Reader(Protocol):
    def fetch(self, timeout: float, paused: Collection[TopicPartition]) -> Fetched:
        """After it has raised anything, it is only closed."""

    def close(self) -> None: ...


class OwnReader:
    def __init__(self, settings: KafkaSettings, offsets: Offsets, **options: object) -> None:
        self._consumer = connect(KafkaConsumer, settings, **CONSUMER | options)
        self._paused: set[TopicPartition] = set()
        self.assign(offsets)

    def assign(self, offsets: Offsets) -> None:
        """Read these partitions and no others, each from its offset."""
        self._consumer.resume(*self._paused)
        self._consumer.assign(list(offsets))
        self._paused = set()
        for place, state in self._states.items():
            if state.position is None or state.position.offset != offsets[place]:
                self._consumer.seek(place, offsets[place])

    def fetch(self, timeout: float, paused: Collection[TopicPartition]) -> Fetched:
        if (paused := set(paused)) != self._paused:
            self._consumer.resume(*(self._paused - paused))
            self._consumer.pause(*paused)
            self._paused = paused
        records = self._consumer.poll(timeout_ms=timeout * 1000)
        # Not the last record's offset: transactions leave markers after it.
        reached = {place: state.position.offset for place, state in self._states.items()}
        return Fetched({place: as_messages(own) for place, own in records.items()}, reached)

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)

    @property
    def _states(self) -> dict[TopicPartition, Any]:
        """The public `position` goes through every partition to answer for one."""
        return dict(self._consumer._subscription.assignment)
