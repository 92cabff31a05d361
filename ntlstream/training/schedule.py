"""When to retrain, by event time: on the schedule, and sooner if the scores drift upwards.

The monitor's baseline follows a tag's level by itself. Scores that rise all the same show what it
does not follow, such as a changed relation or a drift that outruns it.
"""

from statistics import median
from typing import Any, Literal

import numpy as np
from river.drift import PageHinkley

from ntlstream.config.schema import Config
from ntlstream.records import Scores
from ntlstream.training.limits import MIN_ROWS

Cause = Literal["schedule", "drift"]

BLOCK = 64  # scores, whose median is one step of the drift detector: a spike does not move it
# The usual score differs from plant to plant, so it is taken from a model's first blocks.
_FIRST_BLOCKS = 16
_MOST_USUAL = 1.4  # nats; calibration keeps a median row below this, so more is already drift
_TOLERATED = 0.75  # nats above the usual, which is about twice the odds
_SUMMED = 12  # nats beyond that, over the blocks: more than one fault's aftermath adds up to
_PRIMED = 1_000  # steps of no rise. The detector measures from its mean, which drift must not drag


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
        self._first: list[float] = []
        self._detector: Any = PageHinkley(delta=_TOLERATED, threshold=_SUMMED, mode="up")
        for _ in range(_PRIMED):
            self._detector.update(0)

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
        for middle in map(median, values[:whole].reshape(-1, BLOCK).tolist()):
            if len(self._first) < _FIRST_BLOCKS:
                self._first.append(middle)
            self._detector.update(middle - min(median(self._first), _MOST_USUAL))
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
