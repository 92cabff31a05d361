"""Features: each residual of each tag, averaged over four lengths of time and set against its size.

Sizes come from held-out time, and are such that a normal feature is about a standard normal value.
They rest on the bulk of the history and on what recurs in it, so that a few faults do not set them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log
from typing import Self

import numpy as np

from ntlstream.detection.features.means import CONTEXT, LENGTHS, SOFT, plain_means, sized_means
from ntlstream.detection.features.residuals import JITTER, LEVEL, MOTION, chunks
from ntlstream.detection.features.trailing import independent_rows, runs
from ntlstream.detection.stored import stored
from ntlstream.records import Flags, Floats, Singles
from ntlstream.times import DAY

USUAL = 2.58  # 99 % of normal features stay within this
_QUIETEST = 0.02  # deviations: no instrument is trusted further than that
_SMALLEST = 0.25  # of a single row's size: no history shows every small, harmless shift
_EPISODE = 64  # rows
_ROUTINE_A_DAY, _ROUTINE_AT_LEAST = 4, 3  # episodes that make a peak part of normal running
_ROUTINE_PEAK = 4.0  # what such a peak is sized to
_STANDS_OUT = 4.0  # a feature beyond this in vouched rows is what made them alert
# A plant spends hours at the ends of its daily range, all tags together, so a level gets more room.
_LEVEL_ROOM = 2.0
_FEW_DRAWS = 3  # a size that rests on n independent draws is raised by this over n
# Variance allowed for each unit of unseen time: to every tag, and as a multiple of the slow
# variance that the tag has shown.
_DRIFT, _DRIFT_SHOWN = 0.02, 1.0


def unseen_time(span: int) -> float:
    """Zero once history covers a day; shorter history has missed the plant's daily round."""
    return max(log(DAY / span), 0)


@dataclass(frozen=True)
class FeatureSizes:
    unit: Singles = stored("sizes.unit")  # (bases, tags): the size of one row's residual
    jitter: Singles = stored("sizes.jitter")  # each tag's mean in training
    size: Singles = stored("sizes.size")  # (lengths, bases, tags), in units

    @classmethod
    def fit(cls, residuals: Singles, normal: Flags, resolution: Floats, period: int) -> Self:
        """From held-out residuals. Works a few tags at a time, which bounds the memory."""
        width = max(1_000_000 // len(residuals), 1)
        parts = [
            _fit(residuals[..., first:end].copy(), normal, resolution[first:end], period)
            for first, end in chunks(0, len(resolution), width)
        ]
        return cls(
            *(np.concatenate(each, -1, dtype=np.float32) for each in zip(*parts, strict=True))
        )

    def covering(self, residuals: Singles, vouched: Flags) -> Self:
        """Widens the few features that stand out in rows which are known to be normal."""
        size = self.size
        for start, last in runs(vouched).tolist():
            for first, end in chunks(start, last + 1, 1024):
                scaled = residuals[max(first - CONTEXT, 0) : end] / self.unit
                peak = np.abs(self.features(scaled, end - first)).max(0)
                size = np.maximum(size, self.size * np.where(peak > _STANDS_OUT, peak / 2, 1))
        return replace(self, size=size)

    def features(self, scaled: Singles, count: int) -> Singles:
        """(count, lengths, bases, tags) for the last rows of residuals that are in units."""
        return sized_means(scaled, self.jitter, count, self.size)

    @cached_property
    def reach(self) -> Floats:
        """(lengths, bases, tags): how far a mean residual goes in normal running, in deviations."""
        return np.asarray(USUAL * self.size.astype(np.float64) * self.unit)


def _fit(
    residuals: Singles, normal: Flags, resolution: Floats, period: int
) -> tuple[Singles, Singles, Floats]:
    span = int(normal.sum()) * period
    unseen = unseen_time(span)
    own = residuals.compress(normal, 0)
    # A residual is 0 where its tag has no reading, which must not pass for calm.
    presence = np.maximum((own[:, LEVEL] != 0).mean(0), 0.02)
    floor = np.maximum(resolution / 2, _QUIETEST)
    unit = np.maximum(_bulk(np.abs(own, out=own), presence), floor).astype(np.float32)
    scaled = residuals / unit * normal[:, None, None]  # a fault must not reach the means after it
    jitter = np.arcsinh(np.abs(scaled[normal, JITTER]) / SOFT).mean(0) / presence
    jitter = jitter.astype(np.float32)
    sizes = []
    for length, means in zip(LENGTHS, plain_means(scaled, jitter), strict=True):
        means = means.compress(normal, 0)
        draws = independent_rows(means.reshape(len(means), -1)).reshape(unit.shape)
        np.abs(means, out=means)
        bulk = _bulk(means, presence)
        size = np.maximum(bulk * (1 + _FEW_DRAWS / np.maximum(draws, 1)), _routine(means, span))
        least = floor / unit
        least[MOTION] /= length**0.5  # an instrument's own errors cancel in a sum of its steps
        sizes.append(np.maximum(size, np.maximum(least, (0.5 / length) ** 0.5)))
    drift = unseen * (_DRIFT + _DRIFT_SHOWN * np.square(bulk))
    size = np.sqrt(np.square(sizes) + _SMALLEST**2 + drift)
    size[:, LEVEL] *= _LEVEL_ROOM
    return unit, jitter, size


def _bulk(sizes: Singles, presence: Floats) -> Floats:
    """The deviation of a normal distribution with the same 99th percentile."""
    sample = np.sort(np.moveaxis(sizes[:: len(sizes) // 20_000 + 1], 0, -1))
    rank = ((1 - 0.01 * presence) * (sample.shape[-1] - 1)).astype(np.int64)
    return np.asarray(sample[:, np.arange(len(rank)), rank] / USUAL, np.float64)


def _routine(sizes: Singles, span: int) -> Floats:
    """A pump's start is over in a row or two, so no percentile shows it, but it comes every day."""
    episodes = chunks(0, len(sizes), _EPISODE)
    peaks = np.sort([sizes[first:end].max(0) for first, end in episodes], 0)
    rank = min(max(round(_ROUTINE_A_DAY * span / DAY), _ROUTINE_AT_LEAST), len(peaks))
    return np.asarray(peaks[-rank] / _ROUTINE_PEAK, np.float64)
