"""This worker's place in the consumer group. Holding a partition is owning its plant.

One thread owns the consumer. It turns assignments into leases, and commits each lease's pointer.
The only fencing is that Kafka refuses the commit of a member that it has expelled. It does not
check who holds the partition, so this code must never commit a lease that has ended.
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
from ntlstream.system.throttle import Throttle
from ntlstream.times import MILLISECOND, SECOND

POLL_SECONDS = 0.2
HANDOVER_SECONDS = 45.0
REMIND_SECONDS = 60.0

log = structlog.get_logger()


@dataclass(eq=False)
class Lease:
    """This worker's hold on one partition, from its assignment until it is lost."""

    found: Pointer | None  # as the last owner left it
    # Set by the group's thread:
    state: Literal["held", "revoked", "ended"] = "held"
    accepted: str | None = None  # the copy named in the last pointer that Kafka accepted
    # Set by the plant's supervisor:
    plant: str | None = None  # nothing is committed until it is known
    copy: str | None = None
    status: str = "starting"
    released: bool = False


class Membership:
    def __init__(
        self, group: GroupSettings, address: str, signature: str, changed: Callable[[], None]
    ) -> None:
        self._group, self._changed = group, changed
        self._address, self._signature = address, signature
        self._timeout = group.timeout / SECOND
        self._assignor = Assignor(self._joining)
        self._consumer: KafkaConsumer = None
        self._leaving = threading.Event()
        self._committed: dict[Lease, tuple[str | None, bool]] = {}
        self._confirmed_at = -math.inf
        self._complaints = Throttle(REMIND_SECONDS)
        self.leases: dict[int, Lease] = {}  # replaced whole, as another thread reads it

    @property
    def confirmed(self) -> bool:
        """Whether Kafka accepted a commit so recently that it cannot have expelled this worker."""
        return time.monotonic() - self._confirmed_at < self._timeout

    @property
    def spare(self) -> bool:
        """In the group, with nothing to commit."""
        return not self._assignor.joining and not any(each.plant for each in self.leases.values())

    async def may_send(self, lease: Lease) -> bool:
        """Holds back a worker that was frozen until it knows whether it has lost the plant.

        If Kafka does not answer within the timeout, it may send: people must hear of that outage.
        The wait counts sleeps and not seconds, which a second freeze would use up.
        """
        for _ in range(int(self._timeout / POLL_SECONDS)):
            if self.confirmed or lease.state == "ended":
                break
            await asyncio.sleep(POLL_SECONDS)
        return lease.state != "ended"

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
            except Exception as error:  # the plants run on, as every worker may be cut off
                if self._complaints.allow():
                    cause = pointers.trouble(self._group, error)
                    log.error("trouble with the group; trying again", cause=cause)
            self._leaving.wait(POLL_SECONDS)
        if self._consumer:
            with suppress(errors.KafkaError):  # otherwise the group notices after its timeout
                self._commit()
            with suppress(errors.KafkaError):
                self._consumer.close(autocommit=False, timeout_ms=2000)

    def _connect(self) -> KafkaConsumer:
        consumer = connect(
            KafkaConsumer,
            self._group.own_cluster,
            group_id=self._group.name,
            partition_assignment_strategy=[self._assignor],
            enable_auto_commit=False,
            metrics_enabled=False,
            session_timeout_ms=self._group.timeout // MILLISECOND,
            heartbeat_interval_ms=1000,
            max_poll_interval_ms=int(2000 * HANDOVER_SECONDS),
            metadata_max_age_ms=3000,  # so that a new plant's partition is noticed soon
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
            if self.leases:
                log.error("expelled from the group; others take over", plants=len(self.leases))
            self._keep(set())

    def _hand_over(self) -> None:
        going = [each for n, each in self.leases.items() if n not in self._assignor.held]
        if not going:
            return
        for lease in going:
            lease.state = "revoked"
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
        for number, lease in self.leases.items():
            if number not in partitions:
                lease.state = "ended"
        self.leases = {n: each for n, each in self.leases.items() if n in partitions}
        self._changed()

    def _take_up(self) -> None:
        numbers = self._assignor.held - self.leases.keys()
        if not numbers or self._expelled():
            return
        places = [TopicPartition(self._group.topic, number) for number in numbers]
        offsets = committed_offsets(self._consumer, places)
        found = {place.partition: pointers.decode(each.metadata) for place, each in offsets.items()}
        self.leases = self.leases | {number: Lease(found.get(number)) for number in numbers}
        self._changed()

    def _commit(self) -> None:
        """Commits every pointer regularly, and one at once when its copy is new or it stops."""
        if self._assignor.joining:
            return
        began = time.monotonic()
        routine = began - self._confirmed_at > self._timeout / 5
        state = {each: (each.copy, each.status == "stopped") for each in self.leases.values()}
        due = {
            number: each
            for number, each in self.leases.items()
            if each.plant and (routine or state[each] != self._committed.get(each))
        }
        if not due:
            return
        offsets = {
            TopicPartition(self._group.topic, number): self._offset(each, state[each][0])
            for number, each in due.items()
        }
        try:
            self._consumer.commit(offsets, timeout_ms=2000)
        except errors.CommitFailedError:  # the next poll says why
            return
        self._committed = {each: state[each] for each in state if each.plant}
        for lease in due.values():
            lease.accepted = state[lease][0]
        if routine:
            self._confirmed_at = began

    def _offset(self, lease: Lease, copy: str | None) -> OffsetAndMetadata:
        assert lease.plant
        owner = (self._group.worker, lease.status, clock.now(), self._address, self._signature)
        pointer = Pointer(pointers.FORMAT, lease.plant, copy, *owner)
        return OffsetAndMetadata(0, msgspec.json.encode(pointer).decode(), -1)
