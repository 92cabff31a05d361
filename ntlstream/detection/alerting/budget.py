"""Sets the HMM's level from the alert budget, by replaying held-out time through the decoder."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from itertools import islice
from math import floor, log10

import numpy as np
from scipy.special import gammaincinv

from ntlstream.detection.alerting.viterbi import Hmm
from ntlstream.detection.features.trailing import zeroed
from ntlstream.records import Flags, Floats
from ntlstream.times import MINUTE, SECOND

AIM = 0.5  # of the budget: the future is never quite like the history
FEWEST_ALERTS = 3  # that a level may rest on; one odd hour must not set it
MARGIN = 1.0
LEVELS = np.arange(2, 30, 0.05).tolist()


@dataclass(frozen=True)
class Sensitivity:
    hmm: Hmm
    rows: int  # that were held out from every detector
    alerts: int  # that it raised there
    expected: float  # false alerts a row

    @property
    def at_most(self) -> float:
        """The rate a row that held-out time rules out with 90 % confidence."""
        return float(gammaincinv(self.alerts + 1, 0.9)) / self.rows


@dataclass(frozen=True)
class HeldOut:
    """The score of each training row, from detectors that were not fitted on it."""

    scores: Floats  # NaN where the row was unusable or is taken for a fault
    by_all: Flags  # the networks learn from most rows, and score only the rest

    def sensitivity(self, period: int, interval: float) -> Sensitivity:
        """`interval` is the mean time between false alerts that the budget allows."""
        opens_in = min(max(round(30 * SECOND / period), 1), 3)
        # A lull in one incident must not end its alert, but the wait stays short beside the budget.
        closes_in = min(max(round(min(interval / 120, 10 * MINUTE) / period), 3), 60)
        shape, rate = Hmm(0, MARGIN, opens_in, closes_in), AIM * period / interval
        runs = [(zeroed(each), _rows(each)) for each in (self.scores, self.scores[self.by_all])]
        level = max(-log10(rate), LEVELS[0], *(_level(*run, shape, rate) for run in runs))
        hmm = replace(shape, level=min(level, LEVELS[-1]))
        rows, alerts = runs[1][1], _count(runs[1][0], hmm, len(self.scores))
        return Sensitivity(hmm, rows, alerts, alerts / rows if alerts >= FEWEST_ALERTS else rate)


def _level(scores: Floats, rows: int, shape: Hmm, rate: float) -> float:
    """Too rare a rate is reached from the level of a few alerts, at a tenth a unit of score."""
    due = rate * rows
    allowed = max(floor(due), FEWEST_ALERTS)

    def keeps(level: float) -> bool:
        return _count(scores, replace(shape, level=level), allowed + 1) <= allowed

    found = min(bisect_left(LEVELS, True, key=keeps), len(LEVELS) - 1)
    alerts = _count(scores, replace(shape, level=LEVELS[found]), allowed)
    return float(LEVELS[found]) + log10(max(alerts / due, 1))


def _count(scores: Floats, hmm: Hmm, most: int) -> int:
    return len(list(islice(hmm.regions(scores), most)))


def _rows(scores: Floats) -> int:
    return int(np.isfinite(scores).sum())
