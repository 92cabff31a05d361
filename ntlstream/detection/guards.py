"""Plain rules for what no learned detector should be trusted with."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from ntlstream.detection.rounding import resolution
from ntlstream.detection.scaling import Scaler
from ntlstream.detection.trailing import lagged, streak
from ntlstream.records import Codes, Flags, Floats, Ints

LEAD = 256
FAR = 3  # spans of the training range, beyond it
MOST_STATES = 8
FROZEN_AT_LEAST, FROZEN_AT_MOST = 12, 192  # rows


class Breach(IntEnum):
    """Where several hold, the later one is named."""

    NONE = 0
    FROZEN = 1
    FAR = 2
    NEW_STATE = 3
    LIMIT = 4


@dataclass(frozen=True)
class Guards:
    """All but the configured limits judge the signal (see `Scaler`)."""

    low: Floats  # the training range
    high: Floats
    margin: Floats
    states: Floats  # (MOST_STATES, tags), padded with NaN; all NaN for a tag that is no actuator
    tolerance: Floats
    rests: Floats  # (2, tags): ends of the range where the tag may lie still, or NaN
    frozen_after: Ints
    coarse: Floats  # of the moving tags: steps this large mean rounding, under which values repeat

    @classmethod
    def fit(cls, signal: Floats, normal: Flags, scaler: Scaler, roaming: Floats) -> Self:
        """`roaming` widens the margin of each moving tag that has not shown its range."""
        signal = np.where(normal[:, None], signal, np.nan)
        low, high = np.fmin.reduce(signal), np.fmax.reduce(signal)
        margin = np.full(len(low), np.inf)
        margin[scaler.moving] = (FAR + roaming) * (high - low)[scaler.moving]

        states = np.full((MOST_STATES, len(low)), np.nan)
        # A constant may come back from a file of 32-bit floats.
        tolerance = np.maximum(np.minimum(np.abs(low) * 2**-23, 1e-3), high - low)
        for tag, column in enumerate(signal.T):
            found = _states(column) if scaler.moving[tag] else low[[tag]]
            states[: len(found), tag] = found
            if len(found) > 1:
                tolerance[tag] = np.diff(found).min() / 100

        run = streak(signal == lagged(signal, 1))
        ends = np.stack([low, high])
        rests = np.where([((signal == end) & (run >= 2)).any(0) for end in ends], ends, np.nan)
        longest = np.where((signal == rests[0]) | (signal == rests[1]), 0, run).max(0)
        frozen_after = np.maximum(4 * (longest.astype(np.int64) + 1), FROZEN_AT_LEAST)
        frozen_after[(frozen_after > FROZEN_AT_MOST) | ~np.isnan(states[0])] = 2**62

        standard = scaler.standardise(signal)
        steps = np.abs(np.diff(standard, axis=0))
        typical = np.array(
            [np.median(each[each > 0]) if (each > 0).any() else 0 for each in steps.T]
        )
        finest = np.where(steps > 0, steps, np.inf).min(0)
        coarse = np.maximum(typical / 4, 1.5 * finest)
        return cls(low, high, margin, states, tolerance, rests, frozen_after, coarse)

    def check(
        self, values: Floats, signal: Floats, scaler: Scaler, limits: Floats, rows: int
    ) -> Codes:
        """A `Breach` for each tag in the last `rows`. `limits` is (2, tags), NaN where unset."""
        now, raw = signal[-rows:], values[-rows:]
        breaches = np.where(self._frozen(signal, scaler)[-rows:], Breach.FROZEN, 0).astype(np.uint8)
        breaches[(now < self.low - self.margin) | (now > self.high + self.margin)] = Breach.FAR
        actuators = np.flatnonzero(~np.isnan(self.states[0]))
        nearest = np.full((rows, len(actuators)), np.nan)
        for state in self.states[~np.isnan(self.states).all(1)]:
            nearest = np.fmin(nearest, np.abs(now[:, actuators] - state[actuators]))
        row, column = np.nonzero(nearest > self.tolerance[actuators])
        breaches[row, actuators[column]] = Breach.NEW_STATE
        breaches[(raw < limits[0]) | (raw > limits[1])] = Breach.LIMIT
        return breaches

    def _frozen(self, signal: Floats, scaler: Scaler) -> Flags:
        still = signal == lagged(signal, 1)
        run = streak(still & (signal != self.rests[0]) & (signal != self.rests[1]))
        frozen = run >= self.frozen_after
        if frozen.any():
            rounded = resolution(scaler.standardise(signal), LEAD) > self.coarse
            frozen[:, scaler.moving] &= ~rounded | (run[:, scaler.moving] >= FROZEN_AT_MOST)
        return np.asarray(frozen)


def _states(column: Floats) -> Floats:
    """An actuator has few values and dwells in them. A coarse sensor flickers, or has rare ends."""
    column = column[~np.isnan(column)]
    entered = column[np.append(True, column[1:] != column[:-1])]
    states, visits = np.unique(entered, return_counts=True)
    dwells = len(entered) <= 0.4 * len(column)
    settled = len(states) == 2 or (len(states) <= MOST_STATES and visits.min() >= 3)
    return states if dwells and settled else states[:0]
