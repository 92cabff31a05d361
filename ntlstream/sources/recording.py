"""A stretch of plant data in memory, and its way onto the grid."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np
import structlog
from numpy.typing import NDArray

from ntlstream.config.calculated import with_calculated
from ntlstream.config.schema import Config
from ntlstream.records import End, Floats, Input, Ints, Readings, Rows
from ntlstream.stream.grid import Grid

log = structlog.get_logger()

PARTITION = "recording"
CHUNK_CELLS = 200_000

Labels = NDArray[np.int8]


@dataclass(frozen=True)
class Recording:
    time: Ints  # rising
    tags: tuple[str, ...]
    values: Floats  # (stamps, tags); NaN where there is no reading; `VOID` only by exception
    labels: Labels | None = None  # one a stamp: 1 fault, 0 normal, -1 unknown
    chunk_cells: int = CHUNK_CELLS  # about how many readings `chunks` gives at a time

    def readings(self, start: int, stop: int) -> Readings:
        """The readings of these stamps, counted from 0."""
        values = self.values[start:stop]
        time = np.repeat(self.time[start:stop], len(self.tags))
        tag, value = np.tile(np.arange(len(self.tags)), len(values)), values.flatten()
        if not (present := value < np.inf).all():
            time, tag, value = time[present], tag[present], value[present]
        return Readings(PARTITION, self.tags, time, tag, value)

    def chunks(self) -> Iterator[Readings]:
        """All the readings in order of time, in chunks of bounded size."""
        size = max(1, self.chunk_cells // max(1, len(self.tags)))
        for start in range(0, len(self.time), size):
            yield self.readings(start, start + size)

    def inputs(self) -> Iterator[list[Input]]:
        """The chunks as the monitor takes them. The last one ends the recording."""
        waiting: list[Input] = []
        for readings in self.chunks():
            if waiting:
                yield waiting
            waiting = [readings]
        yield [*waiting, End()]

    def heard(self) -> tuple[str, ...]:
        """The tags that have a reading."""
        filled = np.isfinite(self.values).any(axis=0)
        return tuple(compress(self.tags, np.atleast_1d(filled)))

    def rows(self, config: Config) -> Rows:
        grid, parts = Grid(config), []
        for inputs in self.inputs():
            rows, rejections = grid.feed(inputs)
            parts.append(rows)
            for skipped in rejections:
                log.warning("readings skipped", count=skipped.count, detail=skipped.detail)
        return with_calculated(Rows.concat(parts), config)

    def labels_at(self, ticks: Ints) -> Labels:
        """The label of the newest stamp at or before each tick.

        Deep in a gap it is unknown, unless a fault was going on at both ends of the gap.
        """
        if self.labels is None or not len(self.time):
            return np.full(len(ticks), -1, np.int8)
        after = np.searchsorted(self.time, ticks, side="right")
        padded = np.pad(self.labels, 1, constant_values=-1)
        steps = [np.median(np.diff(time)) for time in (self.time, ticks) if len(time) > 1]
        recent = ticks - self.time[after - 1] <= 5 * max(steps, default=np.inf)
        known = recent | ((padded[after] == 1) & (padded[after + 1] == 1))
        return np.where(known, padded[after], -1).astype(np.int8)
