"""Residuals count for less when readings are rounded more coarsely than they were in training.

An export with two decimals breaks the tight relations that one with eight showed.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.detection.features.residuals import Residuals
from ntlstream.detection.features.trailing import widen
from ntlstream.detection.stored import stored
from ntlstream.records import Floats, Singles

CONTEXT = 64  # rows; within so many, a live tag takes its smallest step at least once
_FINEST, _COARSEST = 1e-5, 2.0  # deviations: below is float error, above is no rounding
_ALLOWED = 9  # times the variance of random rounding, since a steady value is always rounded alike


@dataclass(frozen=True)
class Rounding:
    usual: Singles = stored("rounding.usual")  # each tag's coarsest resolution in training
    carry: Singles = stored("rounding.carry")  # see `Residuals.carry`

    @classmethod
    def fit(cls, standard: Floats, residuals: Residuals) -> Self:
        known = widen((~np.isnan(standard)).astype(np.int8), 1, CONTEXT)
        usual = np.where(known >= 0.75 * known.max(0), _resolution(standard), 0).max(0)
        return cls(usual, residuals.carry())

    def discount(self, scaled: Singles, unit: Singles, standard: Floats) -> Singles:
        """`scaled` are the residuals of the last rows, divided by `unit`."""
        count = len(scaled)
        resolution = _resolution(standard[-count - CONTEXT :])[-count:]
        excess = np.maximum(np.square(resolution) - np.square(self.usual), 0)
        excess[np.isnan(standard[-count:])] = 0
        if not excess.any():
            return scaled
        variance = ((_ALLOWED / 12 * excess) @ self.carry).reshape(scaled.shape) / np.square(unit)
        return np.asarray(scaled / np.sqrt(variance + 1))


def _resolution(standard: Floats) -> Singles:
    """The smallest step that each tag took in the trailing rows."""
    steps = np.zeros(standard.shape, np.float32)
    np.subtract(standard[1:], standard[:-1], out=steps[1:])
    np.abs(steps, out=steps)
    steps = np.fmin(steps + (steps <= _FINEST) * np.float32(_COARSEST), _COARSEST)
    return np.asarray(widen(steps, 1, CONTEXT, np.minimum), np.float32)
