"""One scale for every detector: a score of s comes about once in 10^s normal rows."""

from dataclasses import dataclass
from math import log10
from typing import Self

import numpy as np

from ntlstream.detection.features.trailing import zeroed
from ntlstream.records import Floats

GUARD_SCORE = 100.0
POWER = 8
GATE = 1.5
LEAST_DECADE = 1.0  # nats. Held-out tails are cut short by the very sizes that they set
_KNEE = 10  # scores past this grow only logarithmically; no history could vouch for more


@dataclass(frozen=True)
class Calibration:
    """Straight through the median and the 99th percentile, then an exponential tail."""

    median: float
    rare: float
    decade: float
    vouched: float  # past this score, a decade takes twice as much

    @classmethod
    def fit(cls, held_out: Floats, *, network: bool = False) -> Self:
        median, high, rare = np.quantile(held_out, [0.5, 0.9, 0.99]).tolist()
        decade = max(rare - high, LEAST_DECADE)
        vouched = log10(len(held_out)) if network else GUARD_SCORE
        return cls(median, max(rare, median + decade), decade, vouched)

    def __call__(self, raw: Floats) -> Floats:
        common = 2 + 1.7 * (raw - self.rare) / (self.rare - self.median)
        score = np.where(raw < self.rare, common, 2 + (raw - self.rare) / self.decade)
        return np.maximum(np.minimum(score, (score + self.vouched) / 2), 0)


def fuse(scores: Floats, weights: Floats) -> Floats:
    """(rows, detectors) -> (rows,). Near the largest, and a little more where several agree.

    A detector that has no score yet is NaN. The first two judge the newest row. The others judge
    an older window, so they count only as far as one of those two bears them out.
    """
    scores = zeroed(scores)
    scores[:, 2:] = np.minimum(scores[:, 2:], GATE * scores[:, :2].max(1, keepdims=True))
    joint = ((scores * weights) ** POWER).sum(1) ** (1 / POWER)
    return np.asarray(np.minimum(joint, _KNEE * (1 + np.log(np.maximum(joint / _KNEE, 1)))))
