"""Readings that are rounded more coarsely than in training are trusted less.

An export with two decimals breaks the tight relations that one with eight showed.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.detection.trailing import lagged, widen
from ntlstream.detection.views import Singles
from ntlstream.records import Floats

LEAD = 64
_FINEST, _COARSEST = 1e-5, 2.0


@dataclass(frozen=True)
class Rounding:
    usual: Singles  # each tag's coarsest resolution in training
    carry: Singles  # see `Views.carry`

    @classmethod
    def fit(cls, standard: Floats, carry: Singles) -> Self:
        known = widen((~np.isnan(standard)).astype(np.int8), 1, LEAD)
        settled = known >= 0.75 * known.max(0)
        return cls(np.where(settled, resolution(standard, LEAD), 0).max(0), carry)

    def discount(self, views: Singles, standard: Floats) -> Singles:
        # Rounding to q has the variance q² / 12. Three deviations are allowed: it is not random.
        excess = np.maximum(np.square(resolution(standard, LEAD)) - np.square(self.usual), 0)
        excess[np.isnan(standard)] = 0
        if not excess.any():
            return views
        doubt = (9 / 12 * excess @ self.carry).reshape(views.shape)
        return np.asarray(views / np.sqrt(1 + doubt))


def resolution(standard: Floats, rows: int) -> Singles:
    """The smallest step that each tag took in the trailing rows."""
    steps = np.abs(standard - lagged(standard, 1)).astype(np.float32)
    steps = np.where(steps > _FINEST, np.minimum(steps, _COARSEST), _COARSEST)
    return np.asarray(widen(steps, 1, rows, np.minimum), np.float32)
