"""Keeps the readings of files in a temporary file, and gives them back in order of time.

Blocks come in any order. Each is sorted as it is written, so a span of time is a slice of each.
Only a stamp, a label and a count of readings stay in memory for each instant.
"""

import tempfile
import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ntlstream.records import Flags, Floats, Ints, Readings
from ntlstream.sources.recording import CHUNK_CELLS, PARTITION, Labels, Recording
from ntlstream.stream.cells import run_starts


class Lines(NamedTuple):
    """Rows of a table. The value in column j of a row is a reading of `columns[tag + j]`."""

    time: Ints
    tag: Ints  # 0 in a wide table
    values: Floats
    labels: Labels

    @staticmethod
    def joined(parts: Iterable["Lines"]) -> "Lines":
        return Lines(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, which: Flags | Ints) -> "Lines":
        return Lines(self.time[which], self.tag[which], self.values[which], self.labels[which])


class _Block(NamedTuple):
    offset: int
    height: int
    width: int
    first: int
    last: int
    columns: Ints


class Span(NamedTuple):
    time: Ints
    tag: Ints
    values: Floats
    columns: Ints

    @property
    def tags(self) -> Ints:
        """The tag of each cell."""
        return self.columns.take(np.add.outer(self.tag, np.arange(self.values.shape[1])))


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the recording)
        weakref.finalize(self, self._file.close)
        self._blocks: list[_Block] = []
        self._index = [(np.empty(0, np.int64), np.empty(0, np.int8), np.empty(0, np.int32))]
        self._unmerged = 0
        self.lines = 0

    def add(self, lines: Lines, columns: Ints) -> list[int]:
        """Returns the number of the new block, unless there are no lines."""
        if not len(lines.time):
            return []
        if (lines.time[1:] < lines.time[:-1]).any():
            lines = lines.take(np.argsort(lines.time, kind="stable"))
        time, tag, values, labels = lines
        offset = self._file.seek(0, 2)
        self._file.writelines([np.ascontiguousarray(each).data for each in (time, tag, values)])
        self._file.flush()
        self._blocks.append(_Block(offset, len(time), values.shape[1], time[0], time[-1], columns))
        self.lines += len(time)
        counts = np.full(len(time), values.shape[1], np.int32)
        if (missing := np.isnan(values)).any():
            counts -= missing.sum(axis=1, dtype=np.int32)
        self._index.append((time, labels, counts))
        self._unmerged += len(time)
        if self._unmerged > max(len(self._index[0][0]), 1_000_000):
            self.index()
        return [len(self._blocks) - 1]

    def index(self) -> tuple[Ints, Labels, Ints]:
        """Each instant once, with its gravest label and its count of readings."""
        if self._unmerged:
            time, labels, counts = map(np.concatenate, zip(*self._index, strict=True))
            order = np.argsort(time, kind="stable")
            starts = run_starts(time[order])
            worst = np.maximum.reduceat(labels[order], starts)
            total = np.add.reduceat(counts[order], starts, dtype=np.int32)
            self._index, self._unmerged = [(time[order[starts]], worst, total)], 0
        return self._index[0]  # type: ignore[return-value]

    def between(self, first: int, last: int, among: Iterable[int] | None = None) -> Iterator[Span]:
        """Each block's lines in a span, both ends included. Their values can be changed."""
        blocks = self._blocks if among is None else (self._blocks[number] for number in among)
        for block in (b for b in blocks if b.first <= last and b.last >= first):
            shape = (2 + block.width) * block.height
            stored = np.memmap(self._file, np.int64, "r+", block.offset, (shape,))
            time, tag, values = np.split(np.asarray(stored), [block.height, 2 * block.height])
            span = slice(*time.searchsorted([first, last + 1]))
            cells = values.view(np.float64).reshape(block.height, -1)
            yield Span(time[span], tag[span], cells[span], block.columns)


class SpooledRecording(Recording):
    """A recording that holds its values in memory only if `values` is asked for."""

    _spool: Spool
    _columns: Ints  # the place in `tags` of each of the spool's tags; -1 if it is left out

    def __init__(
        self,
        spool: Spool,
        tags: tuple[str, ...],
        columns: Ints,
        labelled: bool,
        chunk_cells: int = CHUNK_CELLS,
    ) -> None:
        time, labels, _ = spool.index()
        own = {"time": time, "tags": tags, "labels": labels if labelled else None}
        vars(self).update(own, chunk_cells=chunk_cells, _spool=spool, _columns=columns)

    def compact(self, memory_cells: int) -> Recording:
        """A plain recording, which needs no file, if it has at most so many cells."""
        if len(self.time) * len(self.tags) > memory_cells:
            return self
        return Recording(self.time, self.tags, self.values, self.labels, self.chunk_cells)

    @cached_property
    def values(self) -> Floats:
        values = np.empty((len(self.time), len(self.tags)))
        for start, stop in self._spans():
            values[start:stop] = self.table(start, stop)
        return values

    def table(self, start: int, stop: int) -> Floats:
        stamps, blocks = self._lines(start, stop)
        if self._are_one_table(stamps, blocks):
            return np.concatenate([each.values for each in blocks])
        values, found = np.full((len(stamps), len(self.tags)), np.nan), self.readings(start, stop)
        values[stamps.searchsorted(found.time), found.tag] = found.value
        return values

    def heard(self) -> tuple[str, ...]:
        return self.tags

    def readings(self, start: int, stop: int) -> Readings:
        return self._merged(start, stop)[0]

    def conflicts(self) -> Ints:
        """The instants at which one tag has two different values."""
        if self._spool.lines == len(self.time):
            return np.empty(0, np.int64)
        return np.concatenate([self._merged(start, stop)[1] for start, stop in self._spans()])

    @cached_property
    def _chunk_starts(self) -> Ints:
        return run_starts(np.cumsum(self._spool.index()[2]) // self.chunk_cells)

    def _spans(self) -> Iterator[tuple[int, int]]:
        return pairwise([*self._chunk_starts.tolist(), len(self.time)])

    def _lines(self, start: int, stop: int) -> tuple[Ints, list[Span]]:
        stamps = self.time[start:stop]
        first, last = stamps[[0, -1]] if len(stamps) else (1, 0)
        return stamps, list(self._spool.between(first, last))

    def _are_one_table(self, stamps: Ints, blocks: list[Span]) -> bool:
        """Whether they have a line for each stamp and a column for each tag, all in order."""
        own = np.arange(len(self.tags))
        return (
            bool(blocks)
            and all(
                block.values.shape[1] == len(block.columns)
                and np.array_equal(self._columns[block.columns], own)
                for block in blocks
            )
            and np.array_equal(np.concatenate([block.time for block in blocks]), stamps)
        )

    def _merged(self, start: int, stop: int) -> tuple[Readings, Ints]:
        """As on the grid, the larger of two readings of one tag and instant counts."""
        stamps, blocks = self._lines(start, stop)
        if self._are_one_table(stamps, blocks):
            table = Recording(stamps, self.tags, np.concatenate([each.values for each in blocks]))
            return table.readings(0, len(stamps)), stamps[:0]
        parts = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
        for time, tag, cells, columns in blocks:
            row, column = np.nonzero(~np.isnan(cells))
            parts.append((time[row], columns[tag[row] + column], cells[row, column]))
        time, tag, value = map(np.concatenate, zip(*parts, strict=True))
        tag = self._columns[tag]
        if (tag < 0).any():
            time, tag, value = time[tag >= 0], tag[tag >= 0], value[tag >= 0]
        cell = stamps.searchsorted(time) * len(self.tags) + tag
        if (np.diff(cell) > 0).all():
            return Readings(PARTITION, self.tags, time, tag, value), time[:0]
        order = np.argsort(cell, kind="stable")
        starts = run_starts(cell[order])
        low, high = (extreme.reduceat(value[order], starts) for extreme in (np.minimum, np.maximum))
        time, tag = time[order[starts]], tag[order[starts]]
        return Readings(PARTITION, self.tags, time, tag, high), np.unique(time[low < high])
