"""One scale for every plant: up to about 2, a score of s comes once in 10^s normal rows.

Beyond that it goes on in a straight line, which real plants' heavy tails overrun. The alert level
is therefore set by counting alerts, not from this scale.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.detection.stored import stored
from ntlstream.records import Floats

_LEAST_DECADE = 0.8  # nats. Held-out tails are cut short by the very sizes that they set


@dataclass(frozen=True)
class Calibration:
    median: float = stored("calibration.median")
    rare: float = stored("calibration.rare")  # the 99th percentile
    decade: float = stored("calibration.decade")

    @classmethod
    def fit(cls, held_out: Floats) -> Self:
        median, high, rare = np.quantile(held_out, [0.5, 0.9, 0.99]).tolist()
        decade = max(rare - high, _LEAST_DECADE)
        return cls(median, max(rare, median + decade), decade)

    def __call__(self, raw: Floats) -> Floats:
        """A median row scores 0.3, and none less than 0."""
        common = 2 + 1.7 * (raw - self.rare) / (self.rare - self.median)
        score = np.where(raw < self.rare, common, 2 + (raw - self.rare) / self.decade)
        return np.where(score < 0.3, 0.3 * np.exp(np.minimum(score / 0.3 - 1, 0)), score)
