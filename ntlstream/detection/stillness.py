"""What it means when a tag repeats its last value exactly.

For a few rows, that its readings are late and the grid is holding the last one. For long, that
the sensor is frozen. Either way only if the tag does not do so in normal running.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.detection.trailing import lagged, repeats, streak, widen
from ntlstream.records import Flags, Floats, Ints

LEAD = 256
HELD_AT_MOST = 6  # rows
FROZEN_AT_LEAST, FROZEN_AT_MOST = 12, 192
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

    def run(self, values: Floats) -> Ints:
        """How many rows each tag has repeated itself, but for where it rests."""
        resting = (values == self.rests[0]) | (values == self.rests[1])
        return streak((values == lagged(values, 1)) & ~resting)

    def fresh(self, values: Floats, run: Ints) -> Floats:
        """Without the values that are only held: they would break the tag's relations.

        One that was reached by a leap stays, since that is how a spoofed sensor looks.
        """
        row, tag = np.nonzero((run > self.held_after) & (run <= HELD_AT_MOST))
        first = row - run[row, tag]
        leapt = np.abs(values[first, tag] - values[np.maximum(first - 1, 0), tag]) > self.leap[tag]
        fresh = values.copy()
        fresh[row[~leapt], tag[~leapt]] = np.nan
        return fresh

    def frozen(self, values: Floats, run: Ints) -> Flags:
        frozen = run >= self.frozen_after
        if frozen.any():
            steps = np.abs(values - lagged(values, 1))
            finest = widen(np.where(steps > 0, steps, np.inf), 1, LEAD, np.minimum)
            frozen &= (finest <= self.coarse) | (run >= FROZEN_AT_MOST)
        return np.asarray(frozen)
