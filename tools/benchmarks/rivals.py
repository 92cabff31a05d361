"""Three baselines for the real plants. They are causal, see no label, and score every tick.

Each is fitted on the first two thirds of all the training rows, and takes its threshold from the
last third and the alert budget, as in a backtest. An alert opens at the first tick over the
threshold, and closes after ten minutes under it, or after 5 to 60 ticks if that is too few or many.
"""

from collections.abc import Callable

import numpy as np

from ntlstream.backtest import baselines
from ntlstream.backtest.baselines import Detector
from ntlstream.config.schema import Config
from ntlstream.records import Floats, Rows
from ntlstream.times import MINUTE
from tools.benchmarks.plants import Run

_LAGS = 3
_RIDGE = 1e-3  # for each row of standardised tags; the same as Mahalanobis' floor


def linear_forecast(fit: Floats) -> Detector:
    """A ridge forecast of each row from the last few; the score is its error's Mahalanobis."""
    mean, scale = fit.mean(axis=0), np.where(np.ptp(fit, axis=0) > 0, fit.std(axis=0), 1)

    def past_and_present(values: Floats) -> tuple[Floats, Floats]:
        standard = ((values - mean) / scale).clip(-1e9, 1e9)
        padded = np.pad(standard, ((_LAGS, 0), (0, 0)), "edge")
        return np.hstack([padded[lag : lag + len(values)] for lag in range(_LAGS)]), standard

    past, present = past_and_present(fit)
    penalty = _RIDGE * len(past) * np.eye(past.shape[1])
    weights = np.linalg.solve(past.T @ past + penalty, past.T @ present)
    distance = baselines.mahalanobis(present - past @ weights)

    def score(values: Floats) -> Floats:
        past, present = past_and_present(values)
        return distance(present - past @ weights)

    return score


# Each one's name in tables, how it is fitted, and whether its score has an upper bound.
RIVALS: dict[str, tuple[str, Callable[[Floats], Detector], bool]] = {
    "mahalanobis": ("Mahalanobis", baselines.mahalanobis, False),
    "forecast": ("Linear forecast", linear_forecast, False),
    "trees": ("HalfSpaceTrees", lambda fit: baselines.half_space_trees(fit, 0), True),
}


def run(rival: str, config: Config, training: Rows, test: Rows) -> Run:
    """The labels of the result are all unknown: a baseline is never handed any."""
    _, fitted, bounded = RIVALS[rival]
    heard = ~np.isnan(training.values).all(axis=0)
    history = training.values[training.has_reading][:, heard]
    history = baselines.filled(history, np.nanmedian(history, axis=0))
    fit, held_out = np.split(history, [2 * len(history) // 3])
    detector, rate = fitted(fit), config.period / config.alerts.budget.interval
    level = baselines.threshold(detector(held_out), rate, bounded=bounded)

    values = test.with_tags(training.tags).values[:, heard]
    score = detector(baselines.filled(values, history[-1]))
    score[np.isnan(values).all(axis=1)] = np.nan
    alerting = baselines.latched(score > level, min(max(10 * MINUTE // config.period, 5), 60))
    return Run(test.time, np.full(len(test), -1, np.int8), score, alerting)
