"""Plain rules for what no learned detector should be trusted with."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ntlstream.records import Codes, Flags, Floats, Ints

FAR = 3  # spans of the training range, beyond it
MOST_STATES = 8


class Breach(IntEnum):
    """Where several hold, the later one is named."""

    NONE = 0
    FROZEN = 1
    FAR = 2
    NEW_STATE = 3
    LIMIT = 4


class Sensed(NamedTuple):
    """Each is (rows, tags)."""

    values: Floats
    signal: Floats  # see `Scaler`; NaN where a value is only held


@dataclass(frozen=True)
class Guards:
    low: Floats  # the signal's range in training
    high: Floats
    margin: Floats
    states: Floats  # (MOST_STATES, tags), padded with NaN; all NaN for a tag that is no actuator
    tolerance: Floats
    totaliser: Flags
    can_freeze: Flags

    @classmethod
    def fit(cls, signal: Floats, moving: Flags, totaliser: Flags, roaming: Floats) -> Self:
        """From normal rows. `roaming` widens the margin of each moving tag."""
        low, high = np.fmin.reduce(signal), np.fmax.reduce(signal)
        margin = np.where(totaliser, FAR * (high - low), np.inf)
        margin[moving] = (FAR + roaming) * (high - low)[moving]
        # A state may come back from a file of 32-bit floats.
        blur = np.fmax(np.abs(low), np.abs(high)) * 2**-23
        margin += blur * totaliser
        tolerance = np.maximum(np.minimum(blur, 1e-3), 4 * (high - low))
        states = np.full((MOST_STATES, len(low)), np.nan)
        for tag in np.flatnonzero(~totaliser):
            found = _states(signal[:, tag]) if moving[tag] else low[[tag]]
            states[: len(found), tag] = found
            if len(found) > 1:
                tolerance[tag] = min(np.diff(found).min() / 100, 8 * blur[tag])
        can_freeze = np.isnan(states[0]) & ~np.isnan(low) & ~(totaliser & (low <= 0) & (high >= 0))
        return cls(low, high, margin, states, tolerance, totaliser, can_freeze)

    def check(self, sensed: Sensed, frozen: Flags, limits: Floats) -> Codes:
        """A `Breach` for each tag in the last rows, which are those of `frozen`.

        `limits` is (2, tags), NaN where unset.
        """
        signal = values = sensed.values[-len(frozen) :]
        if self.totaliser.any():
            signal = np.where(self.totaliser, sensed.signal[-len(frozen) :], values)
        breaches = (frozen & self.can_freeze).view(np.uint8)
        if (far := beyond(signal, self._far)).any():
            breaches[far] = Breach.FAR
        actuators, states = self._actuators
        seen = signal.take(actuators, 1)
        if not (exact := np.logical_or.reduce(seen == states[:, None])).all():
            row, column = np.nonzero(~exact)
            nearest = np.fmin.reduce(np.abs(seen[row, column] - states[:, column]), initial=np.nan)
            strange = nearest > self.tolerance[actuators[column]]
            breaches[row[strange], actuators[column[strange]]] = Breach.NEW_STATE
        if (past := beyond(values, limits)).any():
            breaches[past] = Breach.LIMIT
        return np.asarray(breaches)

    @cached_property
    def _far(self) -> Floats:
        return np.stack([self.low - self.margin, self.high + self.margin])

    @cached_property
    def _actuators(self) -> tuple[Ints, Floats]:
        """Their columns, and their states."""
        columns = np.flatnonzero(~np.isnan(self.states[0]))
        return columns, self.states[~np.all(np.isnan(self.states), axis=1)][:, columns]


def beyond(values: Floats, limits: Floats) -> Flags:
    return np.asarray((values < limits[0]) | (values > limits[1]))


def _states(column: Floats) -> Floats:
    """An actuator has few values and dwells in them. A coarse sensor flickers, or has rare ends."""
    column = column[~np.isnan(column)]
    entered = column[np.append(True, column[1:] != column[:-1])]
    states, visits = np.unique(entered, return_counts=True)
    dwells = len(entered) <= 0.4 * len(column)
    settled = len(states) == 2 or (len(states) <= MOST_STATES and visits.min() >= 3)
    return states if dwells and settled else states[:0]
