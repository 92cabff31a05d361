"""Two well-known detectors to set beside ours. They are causal and never see a label.

Each is fitted on the first two thirds of the bundle's sample of its training rows, and takes its
threshold from the last third and the alert budget.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import ceil, log
from typing import Any

import numpy as np
from river.anomaly import HalfSpaceTrees

from ntlstream.config.schema import Config
from ntlstream.records import Flags, Floats, Rows

Detector = Callable[[Floats], Floats]  # complete rows to one score a row

_TAIL = 0.1  # the share of held-out scores to which a tail is fitted
_OFF_DELAY = 5  # ticks; without it a plain threshold chatters, and each flicker is an alert
_TREE_ROWS, _TREE_VALUES = 20_000, 1_000_000  # under a second of river's time


@dataclass(frozen=True)
class BaselineRun:
    key: str
    name: str
    every: int  # it scored one tick in so many
    threshold: float
    score: Floats
    alerting: Flags


@dataclass(frozen=True)
class _Member:
    key: str
    name: str
    every: int
    threshold: float
    detector: Detector
    scores: list[Floats] = field(default_factory=list)


class Baselines:
    """Give `feed` the monitor's rows in order. `ticks` is roughly how many will come."""

    def __init__(self, reference: Rows, config: Config, ticks: int) -> None:
        self._tags = reference.tags
        fit, held_out = np.split(reference.values, [2 * len(reference) // 3])
        every = max(ceil(ticks / min(_TREE_ROWS, _TREE_VALUES // len(self._tags))), 1)
        rate = config.period / config.alerts.budget.interval
        distance, trees = mahalanobis(fit), half_space_trees(fit, config.training.seed)
        distance_level = threshold(distance(held_out), rate, bounded=False)
        trees_level = threshold(trees(held_out), rate * every, bounded=True)
        self._members = (
            _Member("mahalanobis", "Mahalanobis", 1, distance_level, distance),
            _Member("half_space_trees", "HalfSpaceTrees", every, trees_level, trees),
        )
        self._blind: list[Flags] = []
        self._newest = fit.mean(axis=0)
        self._fed = 0

    def feed(self, rows: Rows) -> None:
        values = rows.with_tags(self._tags).values
        self._blind.append(np.all(np.isnan(values), axis=1))
        values = filled(values, self._newest)
        if len(values):
            self._newest = values[-1]
        for member in self._members:
            sample = values[-self._fed % member.every :: member.every]
            member.scores.append(member.detector(sample))
        self._fed += len(values)

    def outcomes(self) -> Iterator[BaselineRun]:
        """A sampled detector's score stands until its next one."""
        blind, tick = np.concatenate(self._blind), np.arange(self._fed)
        for member in self._members:
            score = np.where(blind, np.nan, np.concatenate(member.scores)[tick // member.every])
            alerting = latched(score > member.threshold, _OFF_DELAY)
            yield BaselineRun(
                member.key, member.name, member.every, member.threshold, score, alerting
            )


def filled(values: Floats, before: Floats) -> Floats:
    """No baseline can do without a tag, so its last value is held. `before` precedes the rows."""
    missing = np.isnan(values)
    if not missing.any():
        return values
    source = np.where(missing, 0, np.arange(1, len(values) + 1)[:, None])
    return np.take_along_axis(np.vstack([before, values]), np.maximum.accumulate(source), axis=0)


def latched(over: Flags, off_delay: int) -> Flags:
    """True from each tick that is over the threshold until `off_delay` in a row are not."""
    tick = np.arange(len(over))
    return tick - np.maximum.accumulate(np.where(over, tick, -off_delay)) < off_delay


def mahalanobis(fit: Floats) -> Detector:
    """The squared distance. A floor under the covariance keeps rounding from looking like news."""
    mean = fit.mean(axis=0)
    scale = np.where(np.ptp(fit, axis=0) > 0, fit.std(axis=0), 1)
    standard = (fit - mean) / scale
    variances, axes = np.linalg.eigh(standard.T @ standard / len(fit))
    whiten = axes / np.sqrt(np.maximum(variances, 1e-3)) / scale[:, None]
    furthest = 1e9 * scale

    def score(values: Floats) -> Floats:
        white = (values - mean).clip(-furthest, furthest) @ whiten
        distances: Floats = np.vecdot(white, white)
        return distances

    return score


def half_space_trees(fit: Floats, seed: int) -> Detector:
    """river's defaults, with all of `fit` as one window. It then stops learning, as a bundle does:
    otherwise it takes any fault that outlasts its window as normal."""
    low, span = fit.min(axis=0), np.ptp(fit, axis=0)

    def scaled(values: Floats) -> Iterator[dict[int, float]]:
        """As river's MinMaxScaler does it, which takes longer than the trees."""
        unit = np.divide(values - low, span, out=np.zeros_like(values), where=span > 0)
        return (dict(enumerate(row)) for row in unit.tolist())

    trees: Any = HalfSpaceTrees(window_size=len(fit), seed=seed)  # river types it only in part
    for row in scaled(fit):
        trees.learn_one(row)

    def score(values: Floats) -> Floats:
        return np.fromiter(map(trees.score_one, scaled(values)), np.float64, len(values))

    return score


def threshold(held_out: Floats, rate: float, *, bounded: bool) -> float:
    """The score that normal ticks exceed at this rate.

    A budget is usually rarer than the sample is long, so an exponential tail carries the threshold
    past the highest score seen. A bounded score has no such tail, and could never reach it.
    """
    seen = float(np.quantile(held_out, max(1 - rate, 0.5), method="higher"))
    base = float(np.quantile(held_out, 1 - _TAIL))
    excess = held_out[held_out > base] - base
    if bounded or rate >= _TAIL or not len(excess):
        return seen
    return max(seen, base + float(excess.mean()) * log(_TAIL / rate))
