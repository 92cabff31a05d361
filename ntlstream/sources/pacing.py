"""Decides which partitions rows wait for, and which are so far ahead that they must be paused.

A row closes once every partition has passed its tick, so a silent partition would hold up all
rows. It counts as idle, and is not waited for, once it is caught up and its stamps stand still:

- The partition that is furthest ahead must stand still for the lateness, in wall time.
- Any other gets `max_wait_seconds` at most. The first still keeps rows open for the whole
  lateness, so an empty partition delays a live plant not at all, and a replay only by seconds.

So does one that is caught up and yet far behind, as when its sender's clock is wrong. The grid
still waits for a sender that is only resending a backlog (stream/senders.py).

When all are idle and one gets a message, all are waited for again, because a producer that starts
up reaches its partitions in no fixed order.
"""

from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from ntlstream.records import Expect, Idle, Input, Readings
from ntlstream.stream.cells import NEVER
from ntlstream.stream.watermark import Margins
from ntlstream.times import SECOND


@dataclass(frozen=True)
class PacingLimits:
    min_wait_seconds: float = 5.0  # before a partition is idle, however small the lateness
    max_wait_seconds: float = 15.0
    max_ahead: int = 200_000  # readings of one partition that may wait in the grid for the others


PACING_LIMITS = PacingLimits()


@dataclass
class _Partition:
    moved_at: float
    stamp: int = NEVER
    idle: bool = False
    # The last stamp and the size of each batch that is ahead of the slowest partition.
    batches: deque[tuple[int, int]] = field(default_factory=deque)


class Pacing:
    def __init__(self, margins: Margins, limits: PacingLimits) -> None:
        self._limits, self._lag = limits, margins.lag
        self._wait = max(margins.lateness / SECOND, limits.min_wait_seconds)
        self._short_wait = min(self._wait, limits.max_wait_seconds)
        self._partitions: dict[str, _Partition] = {}

    def expect(self, names: Iterable[str], now: float) -> list[Input]:
        """Wait afresh for these partitions, and for no others."""
        before = self._partitions
        self._partitions = {name: before.get(name) or _Partition(now) for name in names}
        for partition in self._partitions.values():
            partition.moved_at, partition.idle = now, False
        return [Expect(name) for name in self._partitions]

    def frame(
        self, batch: list[Readings], now: float, caught_up: Collection[str], as_of: float, wall: int
    ) -> list[Input]:
        """The batch, after an `Expect` for each partition that wakes and before any new `Idle`."""
        moved = [
            readings
            for readings in batch
            if readings.time[-1] != (stamp := self._partitions[readings.partition].stamp)
            or (readings.time != stamp).any()
        ]
        inputs: list[Input] = []
        if moved and all(partition.idle for partition in self._partitions.values()):
            inputs += self.expect(self._partitions, now)
        for readings in moved:
            partition = self._partitions[readings.partition]
            partition.stamp = int(readings.time[-1])
            # Stamps that are ahead of the wall clock may be wrong, and must not get it paused.
            partition.batches.append((min(partition.stamp, wall), len(readings.time)))
        front = max((partition.stamp for partition in self._partitions.values()), default=NEVER)
        for readings in moved:
            partition = self._partitions[readings.partition]
            lags = readings.received is not None and partition.stamp < min(front, wall) - self._lag
            if not lags or readings.partition not in caught_up:
                partition.moved_at = now
        sending = {readings.partition for readings in batch}
        for name, partition in self._partitions.items():
            if partition.idle and (name in sending or name not in caught_up):
                partition.idle = False
                inputs.append(Expect(name))
        inputs += batch
        for name, partition in self._partitions.items():
            wait = self._wait if partition.stamp == front else self._short_wait
            if not partition.idle and name in caught_up and as_of - partition.moved_at >= wait:
                partition.idle = True
                inputs.append(Idle(name))
        return inputs

    def too_far_ahead(self) -> set[str]:
        stamps = [partition.stamp for partition in self._partitions.values() if not partition.idle]
        slowest = min(stamps, default=-NEVER)
        ahead = set()
        for name, partition in self._partitions.items():
            batches = partition.batches
            while batches and (batches[0][0] <= slowest or partition.stamp <= slowest):
                batches.popleft()
            if sum(size for _, size in batches) > self._limits.max_ahead:
                ahead.add(name)
        return ahead
