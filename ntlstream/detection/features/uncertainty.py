"""Residuals count for less when the tags that they rest on are less sure than in training.

Such a tag is missing or set aside, has settled as noisier, or is rounded more coarsely: an export
with two decimals breaks the tight relations that one with eight showed.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.detection.features.residuals import BALANCE, LAGS, Residuals
from ntlstream.detection.features.trailing import widen
from ntlstream.detection.stored import stored
from ntlstream.records import Flags, Floats, Singles

CONTEXT = 64  # rows; within so many, a live tag takes its smallest step at least once
_FINEST, _COARSEST = 1e-5, 2.0  # deviations: below is float error, above is no rounding
_ALLOWED = 9  # times the variance of random rounding, since a steady value is always rounded alike


@dataclass(frozen=True)
class Uncertainty:
    usual: Singles = stored("uncertainty.resolution")  # each tag's coarsest resolution in training
    carry: Singles = stored("uncertainty.carry")  # see `Residuals.carry`

    @classmethod
    def fit(cls, standard: Floats, residuals: Residuals) -> Self:
        known = widen((~np.isnan(standard)).astype(np.int8), 1, CONTEXT)
        usual = np.where(known >= 0.75 * known.max(0), _resolution(standard), 0).max(0)
        return cls(usual, residuals.carry())

    def rounding(self, standard: Floats, count: int) -> Singles:
        """The variance that coarser readings add to each tag in the last rows."""
        resolution = _resolution(standard[-count - CONTEXT :])[-count:]
        excess = np.maximum(np.square(resolution) - np.square(self.usual), 0)
        return np.asarray(excess * np.float32(_ALLOWED / 12))

    def scaled(
        self, residuals: Singles, unit: Singles, widening: Floats, rounding: Singles, missing: Flags
    ) -> Singles:
        """The residuals of the last rows in their `unit`, which is widened as far as is needed."""
        count, guess = len(residuals), np.square(unit[BALANCE])
        missing, excess = missing[-count - 2 * LAGS :], rounding[-count:]
        if missing.any():
            # A missing tag is filled in from the others, which misses by its balance residual.
            lately = widen(missing, 1, 2 * LAGS, np.logical_or)[-count:]
            excess = excess * ~missing[-count:] + guess * lately
        widened = unit * widening.astype(np.float32)
        excess = excess + (np.square(widened[BALANCE]) - guess)
        if excess.any():
            alike = (excess == excess[0]).all()
            carried = (excess[: 1 if alike else None] @ self.carry).reshape(-1, *unit.shape)
            widened = np.sqrt(np.maximum(np.square(unit) + carried, widened**2))
        return np.asarray(np.divide(residuals, widened, out=np.empty_like(residuals)))


def _resolution(standard: Floats) -> Singles:
    """The smallest step that each tag took in the trailing rows."""
    steps = np.zeros(standard.shape, np.float32)
    np.subtract(standard[1:], standard[:-1], out=steps[1:])
    np.abs(steps, out=steps)
    steps = np.fmin(steps + (steps <= _FINEST) * np.float32(_COARSEST), _COARSEST)
    return np.asarray(widen(steps, 1, CONTEXT, np.minimum), np.float32)
