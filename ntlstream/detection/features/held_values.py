"""What it means when a tag repeats its last value exactly.

For a few rows, that its readings are late and the grid is holding the last one. For long, that
the sensor is frozen. Either way only if the tag does not do so in normal running.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ntlstream.detection.features.trailing import lagged, repeats, streak, widen
from ntlstream.records import Flags, Floats, Ints

LEAD = 256
HELD_AT_MOST = 6  # rows
FROZEN_AT_LEAST, FROZEN_AT_MOST = 12, 192
_LATELY = 8  # rows; a tag that moved within them cannot be frozen
_NEVER = 2**30


@dataclass(frozen=True)
class Stillness:
    rests: Floats  # (2, tags): ends of the range where the tag may lie still, or NaN
    held_after: Ints
    frozen_after: Ints
    leap: Floats  # no step in training was larger
    coarse: Floats  # steps this large mean coarser rounding, under which values repeat

    @classmethod
    def fit(cls, values: Floats, normal: Flags) -> Self:
        values = np.where(normal[:, None], values, np.nan)
        run = streak(values == lagged(values, 1))
        own = normal & ~repeats(values)  # a pause of the whole feed says nothing about one tag
        ends = np.stack([np.fmin.reduce(values), np.fmax.reduce(values)])
        rests = np.where([((values == end) & (run >= 2))[own].any(0) for end in ends], ends, np.nan)
        run[(values == rests[0]) | (values == rests[1])] = 0
        held_after, coarse = np.zeros(len(rests.T), np.int64), np.zeros(len(rests.T))
        for tag, column in enumerate(values.T):
            if (moving := own & ~np.isnan(column) & ~np.isin(column, rests[:, tag])).any():
                held_after[tag] = np.quantile(run[moving, tag], 0.99, method="higher")
            if len(steps := (step := np.abs(np.diff(column)))[step > 0]):
                coarse[tag] = max(np.median(steps) / 4, 1.5 * steps.min())
        frozen_after = np.maximum(4 * (run.max(0).astype(np.int64) + 1), FROZEN_AT_LEAST)
        frozen_after[frozen_after > FROZEN_AT_MOST] = _NEVER
        leap = 1.001 * np.fmax.reduce(np.abs(np.diff(values, axis=0)), initial=0)
        return cls(rests, held_after, frozen_after, leap, coarse)

    def fresh(self, values: Floats) -> Floats:
        """Without the values that are only held: they would break the tag's relations.

        One that was reached by a leap stays, since that is how a spoofed sensor looks.
        """
        still = self._still(values)
        run = np.zeros(values.shape, np.int8)
        going = still.copy()
        for back in range(1, HELD_AT_MOST + 2):
            run += going
            going[back:] &= still[:-back]
        held = (run > self._held_after) & (run <= HELD_AT_MOST)
        if not held.any():
            return values
        row, tag = np.divmod(np.flatnonzero(held), values.shape[1])
        first = row - run[row, tag]
        leapt = np.abs(values[first, tag] - values[np.maximum(first - 1, 0), tag]) > self.leap[tag]
        fresh = values.copy()
        fresh[row[~leapt], tag[~leapt]] = np.nan
        return fresh

    def frozen(self, values: Floats, count: int) -> Flags:
        """For the last `count` rows."""
        frozen = np.zeros((count, values.shape[1]), bool)
        lately = widen(self._still(values[-count - _LATELY :]), 1, _LATELY, np.logical_and)
        tags = np.flatnonzero(lately[-count:].any(0) & (self.frozen_after < _NEVER))
        if not len(tags):
            return frozen
        values = values[-count - LEAD :, tags]
        run = streak(self._still(values, tags))[-count:]
        if (long := run >= self.frozen_after[tags]).any():
            steps = np.abs(values - lagged(values, 1))
            finest = widen(np.where(steps > 0, steps, np.inf), 1, LEAD, np.minimum)[-count:]
            frozen[:, tags] = long & ((finest <= self.coarse[tags]) | (run >= FROZEN_AT_MOST))
        return frozen

    def _still(self, values: Floats, tags: Ints | slice = slice(None)) -> Flags:
        """Where a tag repeats itself, but for where it rests."""
        still: Flags = (values != self.rests[0, tags]) & (values != self.rests[1, tags])
        still[0] = False
        still[1:] &= values[1:] == values[:-1]
        return still

    @cached_property
    def _held_after(self) -> NDArray[np.int8]:
        return np.minimum(self.held_after, HELD_AT_MOST).astype(np.int8)
