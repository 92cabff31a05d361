"""This worker's place in the consumer group. Holding a partition is owning its plant.

One thread owns the consumer. It turns assignments into tenures, and commits each tenure's pointer.
Kafka refuses the commit of a member that it has expelled, and that is all the fencing there is.
It does not check who holds the partition, so a tenure that has ended is never committed again.
"""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import msgspec
import structlog
from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition, errors

from ntlstream.config.fleet import GroupSettings
from ntlstream.daemon.group import pointers
from ntlstream.daemon.group.pointers import Pointer
from ntlstream.sources.kafka.client import connect
from ntlstream.sources.kafka.internals import Assignor, committed_offsets, poll_group
from ntlstream.system import clock
from ntlstream.times import MILLISECOND, SECOND

POLL_SECONDS = 0.2
HANDOVER_SECONDS = 45.0
REMIND_SECONDS = 60.0

log = structlog.get_logger()


@dataclass(eq=False)
class Tenure:
    """One unbroken hold on one partition."""

    found: Pointer | None  # as the last owner left it
    # Set by the group's thread:
    state: Literal["held", "revoked", "ended"] = "held"
    accepted: str | None = None  # the copy that Kafka has taken as this tenure's word
    # Set by the plant's keeper:
    plant: str | None = None  # nothing is committed until it is known
    copy: str | None = None
    status: str = "starting"
    released: bool = False


class Membership:
    def __init__(
        self, group: GroupSettings, address: str, seal: str, changed: Callable[[], None]
    ) -> None:
        self._group, self._address, self._seal, self._changed = group, address, seal, changed
        self._timeout = group.timeout / SECOND
        self._assignor = Assignor(self._joining)
        self._consumer: KafkaConsumer = None
        self._leaving = threading.Event()
        self._committed: dict[Tenure, tuple[str | None, bool]] = {}
        self._confirmed_at = self._complained_at = -math.inf
        self.tenures: dict[int, Tenure] = {}  # replaced and never changed, for the other thread

    @property
    def confirmed(self) -> bool:
        """Whether Kafka's last word is so recent that it cannot have expelled this worker."""
        return time.monotonic() - self._confirmed_at < self._timeout

    @property
    def spare(self) -> bool:
        """In the group, with nothing to commit."""
        return not self._assignor.joining and not any(each.plant for each in self.tenures.values())

    async def may_speak(self, tenure: Tenure) -> bool:
        """Keeps a worker that was frozen from sending stale news before it learns of its loss.

        If Kafka says nothing at all, that is news that must go out. The wait is counted in turns,
        as the clock would run through a second freeze.
        """
        for _ in range(int(self._timeout / POLL_SECONDS)):
            if self.confirmed or tenure.state == "ended":
                break
            await asyncio.sleep(POLL_SECONDS)
        return tenure.state != "ended"

    def leave(self) -> None:
        self._leaving.set()

    def run(self) -> None:
        while not self._leaving.is_set():
            try:
                self._consumer = self._consumer or self._connect()
                poll_group(self._consumer)
                self._hand_over()
                self._take_up()
                self._commit()
            except Exception as error:  # the plants run on, as the trouble may be everybody's
                if time.monotonic() - self._complained_at > REMIND_SECONDS:
                    self._complained_at = time.monotonic()
                    cause = pointers.trouble(self._group, error)
                    log.error("trouble with the group; trying again", cause=cause)
            self._leaving.wait(POLL_SECONDS)
        if self._consumer:
            with suppress(errors.KafkaError):  # untold, the group notices after its timeout
                self._commit()
            with suppress(errors.KafkaError):
                self._consumer.close(autocommit=False, timeout_ms=2000)

    def _connect(self) -> KafkaConsumer:
        consumer = connect(
            KafkaConsumer,
            self._group.cluster,
            group_id=self._group.name,
            partition_assignment_strategy=[self._assignor],
            enable_auto_commit=False,
            metrics_enabled=False,
            session_timeout_ms=self._group.timeout // MILLISECOND,
            heartbeat_interval_ms=1000,
            max_poll_interval_ms=int(2000 * HANDOVER_SECONDS),
            metadata_max_age_ms=3000,  # so soon are a new plant's partition and the topic noticed
        )
        consumer.subscribe([self._group.topic])
        return consumer

    def _expelled(self) -> bool:
        return bool(self._consumer.group_metadata().generation_id < 0)

    def _joining(self) -> None:
        """Runs on the client's I/O thread, while this one's waits for the join."""
        if self._expelled():
            self._assignor.forget()
            self._confirmed_at = -math.inf
            if self.tenures:
                log.error("expelled from the group; others take over", plants=len(self.tenures))
            self._keep(set())

    def _hand_over(self) -> None:
        going = [each for n, each in self.tenures.items() if n not in self._assignor.held]
        if not going:
            return
        for tenure in going:
            tenure.state = "revoked"
        self._changed()
        deadline = time.monotonic() + HANDOVER_SECONDS
        try:
            while not all(each.released for each in going) and time.monotonic() < deadline:
                if self._expelled():
                    return
                self._commit()
                time.sleep(0.05)
        finally:
            self._keep(self._assignor.held)

    def _keep(self, partitions: set[int]) -> None:
        for number, tenure in self.tenures.items():
            if number not in partitions:
                tenure.state = "ended"
        self.tenures = {n: each for n, each in self.tenures.items() if n in partitions}
        self._changed()

    def _take_up(self) -> None:
        numbers = self._assignor.held - self.tenures.keys()
        if not numbers or self._expelled():
            return
        places = [TopicPartition(self._group.topic, number) for number in numbers]
        offsets = committed_offsets(self._consumer, places)
        found = {place.partition: pointers.decode(each.metadata) for place, each in offsets.items()}
        self.tenures = self.tenures | {number: Tenure(found.get(number)) for number in numbers}
        self._changed()

    def _commit(self) -> None:
        """All the pointers every so often, and at once one with a new copy or a last word."""
        if self._assignor.joining:
            return
        began = time.monotonic()
        routine = began - self._confirmed_at > self._timeout / 5
        said = {each: (each.copy, each.status == "stopped") for each in self.tenures.values()}
        due = {
            number: each
            for number, each in self.tenures.items()
            if each.plant and (routine or said[each] != self._committed.get(each))
        }
        if not due:
            return
        offsets = {
            TopicPartition(self._group.topic, number): self._offset(each, said[each][0])
            for number, each in due.items()
        }
        try:
            self._consumer.commit(offsets, timeout_ms=2000)
        except errors.CommitFailedError:  # the next poll says why
            return
        self._committed = {each: said[each] for each in said if each.plant}
        for tenure in due.values():
            tenure.accepted = said[tenure][0]
        if routine:
            self._confirmed_at = began

    def _offset(self, tenure: Tenure, copy: str | None) -> OffsetAndMetadata:
        assert tenure.plant
        whose = (self._group.worker, tenure.status, clock.now(), self._address, self._seal)
        pointer = Pointer(pointers.FORMAT, tenure.plant, copy, *whose)
        return OffsetAndMetadata(0, msgspec.json.encode(pointer).decode(), -1)
