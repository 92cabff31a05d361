"""Puts tags on one scale, so that a tag's unit and offset never matter."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ntlstream.detection.stored import stored
from ntlstream.records import Flags, Floats, Ints

_FURTHEST = 1e6  # deviations; squares of sums of these still fit a 32-bit float
_TRIMMED = 0.002  # of the rows at either end, so that a few wild readings do not set the scale


@dataclass(frozen=True)
class Scaler:
    centre: Floats = stored("scale.centre")
    scale: Floats = stored("scale.unit")  # infinite for a tag that does not move, which gives 0

    @classmethod
    def fit(cls, signal: Floats, moving: Flags) -> Self:
        """From normal rows."""
        centre, scale = np.zeros(len(moving)), np.full(len(moving), np.inf)
        for tag in np.flatnonzero(moving):
            column = signal[~np.isnan(signal[:, tag]), tag]
            column = column.clip(*_usual_range(column))
            # The floor keeps a pump that rarely runs from being a hundred deviations out when on.
            centre[tag], scale[tag] = column.mean(), max(column.std(), np.ptp(column) / 8) or np.inf
        return cls(centre, scale)

    def standardise(self, signal: Floats, offset: Floats | float = 0) -> Floats:
        standard: Floats = signal - (self.centre + offset)
        standard /= self.scale
        if len(self.still):
            standard[:, self.still] = 0
        return np.asarray(standard.clip(-_FURTHEST, _FURTHEST, out=standard))

    def within(self, value: float, tag: int) -> float:
        """The value as far as `standardise` follows it."""
        reach = _FURTHEST * self.scale[tag]
        return float(min(max(value, self.centre[tag] - reach), self.centre[tag] + reach))

    @cached_property
    def still(self) -> Ints:
        """The tags that do not move."""
        return np.flatnonzero(np.isinf(self.scale))

    @cached_property
    def unit(self) -> Floats:
        """One deviation in the tag's own unit; 0 for a tag that does not move."""
        return np.where(np.isinf(self.scale), 0, self.scale)


def _usual_range(column: Floats) -> tuple[float, float]:
    low, high = np.quantile(column, [_TRIMMED, 1 - _TRIMMED])
    return (low, high) if low < high else (column.min(), column.max())
