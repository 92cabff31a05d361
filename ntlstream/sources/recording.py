"""A stretch of plant data in memory, and its way onto the grid."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress, pairwise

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

    def table(self, start: int, stop: int) -> Floats:
        """The `values` of these stamps."""
        return self.values[start:stop]

    def chunks(self, start: int = 0, stop: int | None = None) -> Iterator[Readings]:
        """The readings of these stamps in order of time, in chunks of bounded size."""
        stop, starts = len(self.time) if stop is None else stop, self._chunk_starts
        cuts = [start, *starts[(start < starts) & (starts < stop)].tolist(), stop]
        return (self.readings(low, high) for low, high in pairwise(cuts) if low < high)

    @property
    def _chunk_starts(self) -> Ints:
        return np.arange(0, len(self.time), max(1, self.chunk_cells // max(1, len(self.tags))))

    def inputs(self, start: int = 0, stop: int | None = None) -> Iterator[list[Input]]:
        """The chunks as the monitor takes them. The last one ends the recording."""
        waiting: list[Input] = []
        for readings in self.chunks(start, stop):
            if waiting:
                yield waiting
            waiting = [readings]
        yield [*waiting, End()]

    def rows_around(self, config: Config, spans: Iterable[tuple[int, int]]) -> Iterator[Rows]:
        """The rows of these spans of time, in order and a chunk at a time, among some others.

        What is far from every span is skipped, except by exception, where any value may still hold.
        """
        reach = max(map(config.age_limit, self.tags)) + config.period
        stretches: list[list[int]] = []
        for first, last in sorted(spans):
            start, stop = self.time.searchsorted([first - reach, last + reach]).tolist()
            # With the stamps beyond, a gap at either end has the rows that it has in a whole run.
            start, stop = 0 if config.by_exception else max(start - 1, 0), stop + 1
            if stretches and start <= stretches[-1][1]:
                start, before = stretches.pop()
                stop = max(stop, before)
            stretches.append([start, min(stop, len(self.time))])
        for start, stop in stretches:
            grid = Grid(config)
            for inputs in self.inputs(start, stop):
                yield with_calculated(grid.feed(inputs)[0], config)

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
