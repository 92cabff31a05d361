"""Residuals count for less when they rest on a missing tag, or on coarser rounding than before.

An export with two decimals breaks the tight relations that one with eight showed.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.detection.features.residuals import BALANCE, Singles, Views
from ntlstream.detection.features.trailing import widen
from ntlstream.records import Floats

LEAD = 64
_FINEST, _COARSEST = 1e-5, 2.0
_ALLOWED = 9  # times the variance of such an error, since it is not random


@dataclass(frozen=True)
class Doubt:
    usual: Singles  # each tag's coarsest resolution in training
    guess: Singles  # the variance of the value that stands in for a missing tag
    carry: Singles  # see `Views.carry`

    @classmethod
    def fit(cls, standard: Floats, views: Views) -> Self:
        known = widen((~np.isnan(standard)).astype(np.int8), 1, LEAD)
        usual = np.where(known >= 0.75 * known.max(0), _resolution(standard), 0).max(0)
        guess = np.square(views.spread[BALANCE] / views.gain).astype(np.float32)
        return cls(usual, guess, views.carry())

    def discount(self, views: Singles, standard: Floats) -> Singles:
        """`views` are those of the last rows."""
        count = len(views)
        resolution = _resolution(standard[-count - LEAD :])[-count:]
        excess = np.maximum(np.square(resolution) - np.square(self.usual), 0)
        missing = np.isnan(standard[-count - 3 :])
        if not excess.any() and not missing.any():
            return views
        rounding = _ALLOWED * excess / 12 * ~widen(missing, 1, 4, np.logical_and)[-count:]
        guessing = 2 * self.guess * widen(missing, 1, 4, np.logical_or)[-count:]
        doubt = ((rounding + guessing) @ self.carry).reshape(views.shape)
        doubt += 1
        return np.asarray(np.divide(views, np.sqrt(doubt, out=doubt), out=doubt))


def _resolution(standard: Floats) -> Singles:
    """The smallest step that each tag took in the trailing rows."""
    steps = np.zeros(standard.shape, np.float32)
    np.subtract(standard[1:], standard[:-1], out=steps[1:])
    np.abs(steps, out=steps)
    steps = np.fmin(steps + (steps <= _FINEST) * np.float32(_COARSEST), _COARSEST)
    return np.asarray(widen(steps, 1, LEAD, np.minimum), np.float32)
