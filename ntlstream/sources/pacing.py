"""Which partitions the rows wait for, and which are so far ahead that reading them must wait.

A partition is idle once it is known to be caught up and its stamps have stood still:

- the one furthest ahead, for the lateness in wall time;
- any other for `PATIENCE` at most. The first still keeps rows open for the whole lateness, so an
  empty partition costs a live plant nothing and a replay only seconds.

When all are idle and one speaks, all are waited for again: a producer that starts up reaches its
partitions in no fixed order.
"""

from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from ntlstream.records import Expect, Idle, Input, Readings
from ntlstream.stream.watermark import NEVER
from ntlstream.times import SECOND

MIN_SILENCE = 5.0
PATIENCE = 15.0
MAX_LEAD = 200_000  # readings of one partition that wait in the grid for the others


@dataclass
class _Partition:
    moved_at: float
    stamp: int = NEVER
    idle: bool = False
    lead: deque[tuple[int, int]] = field(default_factory=deque)  # last stamp and size of batches


class Pacing:
    def __init__(self, lateness: int) -> None:
        self._silence = max(lateness / SECOND, MIN_SILENCE)
        self._partitions: dict[str, _Partition] = {}

    def expect(self, names: Iterable[str], now: float) -> list[Input]:
        """Wait afresh for these partitions, and for no others."""
        before = self._partitions
        self._partitions = {name: before.get(name) or _Partition(now) for name in names}
        for partition in self._partitions.values():
            partition.moved_at, partition.idle = now, False
        return [Expect(name) for name in self._partitions]

    def frame(
        self, batch: list[Readings], now: float, caught_up: Collection[str], as_of: float
    ) -> list[Input]:
        """The readings, between what the grid must be told before and after them."""
        moved = [
            readings
            for readings in batch
            if (readings.time != self._partitions[readings.partition].stamp).any()
        ]
        inputs: list[Input] = []
        if moved and all(partition.idle for partition in self._partitions.values()):
            inputs += self.expect(self._partitions, now)
        for readings in moved:
            partition = self._partitions[readings.partition]
            partition.moved_at, partition.stamp = now, int(readings.time[-1])
            partition.lead.append((partition.stamp, len(readings.time)))
        speaking = {readings.partition for readings in batch}
        for name, partition in self._partitions.items():
            if partition.idle and (name in speaking or name not in caught_up):
                partition.idle = False
                inputs.append(Expect(name))
        inputs += batch
        front = max((partition.stamp for partition in self._partitions.values()), default=NEVER)
        for name, partition in self._partitions.items():
            wait = self._silence if partition.stamp == front else min(self._silence, PATIENCE)
            if not partition.idle and name in caught_up and as_of - partition.moved_at >= wait:
                partition.idle = True
                inputs.append(Idle(name))
        return inputs

    def too_far_ahead(self) -> set[str]:
        stamps = [partition.stamp for partition in self._partitions.values() if not partition.idle]
        slowest = min(stamps, default=-NEVER)
        ahead = set()
        for name, partition in self._partitions.items():
            lead = partition.lead
            while lead and (lead[0][0] <= slowest or partition.stamp <= slowest):
                lead.popleft()
            if sum(size for _, size in lead) > MAX_LEAD:
                ahead.add(name)
        return ahead

    def straggler(self) -> tuple[str, int] | None:
        """The slowest partition that rows wait for, and how far it is behind the fastest."""
        stamps = {
            name: partition.stamp
            for name, partition in self._partitions.items()
            if not partition.idle and partition.stamp != NEVER
        }
        if not stamps:
            return None
        slowest = min(stamps, key=stamps.__getitem__)
        return slowest, max(stamps.values()) - stamps[slowest]
