"""A stretch of rows as the extremes of equal steps of time. Joining buckets loses no peak."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ntlstream.records import Flags, Floats, Ints

READING, EXPECTED = range(2)
SCORE, DDCL = range(2)
WATCHED, STOPPED = range(2)


@dataclass(frozen=True)
class Buckets:
    """Only those that hold a row. Where nothing is known, an extreme is NaN."""

    tags: tuple[str, ...]
    time: Ints  # each one's start, rising
    lowest: Floats  # (buckets, 2, tags): of the readings, and of the expected range
    highest: Floats
    scores: Floats  # (buckets, 2): the highest score and DDCL
    counts: Ints  # (buckets, 2): rows that were watched, and rows in which some tag was stopped
    models: tuple[tuple[int, str | None], ...]  # the first tick of each run of one model

    @classmethod
    def join(cls, parts: Sequence[Self], tags: tuple[str, ...], step: int) -> Self:
        """The parts follow each other. `step` is a multiple of theirs, counted from the epoch."""
        parts = [part.with_tags(tags) for part in parts if len(part.time)]
        if not parts:
            none, extremes = np.empty(0, np.int64), np.empty((0, 2, len(tags)))
            return cls(tags, none, extremes, extremes, np.empty((0, 2)), none.reshape(0, 2), ())
        time = np.concatenate([part.time for part in parts]) // step * step
        first = np.flatnonzero(np.diff(time, prepend=time[0] - 1))
        runs = [run for part in parts for run in part.models]
        return cls(
            tags,
            time[first],
            np.fmin.reduceat(np.concatenate([part.lowest for part in parts]), first),
            np.fmax.reduceat(np.concatenate([part.highest for part in parts]), first),
            np.fmax.reduceat(np.concatenate([part.scores for part in parts]), first),
            np.add.reduceat(np.concatenate([part.counts for part in parts]), first),
            tuple(run for at, run in enumerate(runs) if not at or run[1] != runs[at - 1][1]),
        )

    def __getitem__(self, which: Flags) -> Self:
        extremes = self.lowest[which], self.highest[which], self.scores[which]
        return type(self)(self.tags, self.time[which], *extremes, self.counts[which], self.models)

    def with_tags(self, tags: tuple[str, ...]) -> Self:
        if tags == self.tags:
            return self
        column = {tag: index for index, tag in enumerate(self.tags)}
        places, unknown = (
            [column.get(tag, -1) for tag in tags],
            np.full((len(self.time), 2, 1), np.nan),
        )
        lowest, highest = (
            np.concatenate([each, unknown], 2)[..., places] for each in (self.lowest, self.highest)
        )
        return replace(self, tags=tags, lowest=lowest, highest=highest)
