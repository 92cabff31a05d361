"""When to retrain, by event time: on the schedule, and sooner if the scores drift upwards."""

from typing import Any, Literal

import numpy as np
from river.drift import PageHinkley

from ntlstream.config.schema import Config
from ntlstream.records import Scores
from ntlstream.training.limits import MIN_ROWS

Cause = Literal["schedule", "drift"]

BLOCK = 64  # scores in one of the drift detector's steps
USUAL = 0.6  # the mean score of normal running, on the calibrated scale
_TOLERATED, _SUMMED = 0.75, 12  # a block's mean above the usual, and the sum of the excess


class Schedule:
    def __init__(self, config: Config, trained_at: int | None) -> None:
        """`trained_at` is the newest tick when training last began; None waits for a tick."""
        self._every, self._period = config.training.retrain_every, config.period
        self.newest = trained_at
        self.restart(trained_at)

    def restart(self, trained_at: int | None) -> None:
        self._trained_at = trained_at
        self.forget_drift()

    def forget_drift(self) -> None:
        self._drifted = False
        self._pending = np.empty(0)
        self._detector: Any = PageHinkley(delta=_TOLERATED, threshold=_SUMMED, mode="up")
        for _ in range(
            1_000
        ):  # it measures from the mean so far, which a drift must not drag along
            self._detector.update(USUAL)

    def record(self, scores: Scores) -> None:
        if not len(scores.time):
            return
        self.newest = int(scores.time[-1])
        if self._trained_at is None:
            self._trained_at = int(scores.time[0])
        # What alerts is a fault until someone says otherwise, and no reason to retrain.
        calm = scores.score[~scores.alerting & ~np.isnan(scores.score)]
        values = np.concatenate([self._pending, calm])
        whole = len(values) // BLOCK * BLOCK
        self._pending = values[whole:]
        for mean in values[:whole].reshape(-1, BLOCK).mean(1).tolist():
            self._detector.update(mean)
            self._drifted |= self._detector.drift_detected

    @property
    def due(self) -> Cause | None:
        if self._every is None or self.newest is None or self._trained_at is None:
            return None
        since = self.newest - self._trained_at
        if since >= self._every:
            return "schedule"
        rested = since >= max(self._every // 8, MIN_ROWS * self._period)
        return "drift" if self._drifted and rested else None
