"""The linear detector: each view of each tag, averaged over four lengths of time.

A *feature* is one view of one tag at one length. Each is set against its own held-out size, with
an allowance for what short history cannot have shown, and the evidence of all is pooled.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from math import log, sqrt
from statistics import NormalDist
from typing import Self

import numpy as np

from ntlstream.detection.features.residuals import MOTION, Singles
from ntlstream.detection.features.trailing import independent_rows, lagged, runs, widen
from ntlstream.records import Flags, Floats
from ntlstream.times import DAY

JITTER = 3  # a fourth view: how much the motion residual jumps from row to row
LENGTHS = (1, 4, 16, 32)
LEAD = LENGTHS[-1]
SOFT = 4  # residuals grow only logarithmically past this, so a spike does not linger in a mean
GATE = 1.5
TAIL = 0.999  # a feature's size covers this quantile, however heavy its tail
FLOORS = (0.25, 0.25, 0.25, 0.15)  # for each view: no history shows every small, harmless shift
# Variance allowed for each unit of unseen time: to every tag, as a multiple of the slow variance
# that the tag has shown, and to jitter.
DRIFT, DRIFT_SHOWN, DRIFT_JITTER = 0.02, 1.0, 0.01
MOST_FREEDOM = 30
_STANDS_OUT = 4.5


def unseen_time(span: int) -> float:
    """Zero once history covers a day; shorter history has missed the plant's daily round."""
    return max(log(DAY / span), 0)


@dataclass(frozen=True)
class Residuals:
    jitter: Singles  # each tag's mean in training
    size: Singles  # (lengths, views, tags)
    freedom: Singles  # of each feature's Student t: few where history shows it only a few times

    @classmethod
    def fit(cls, views: Singles, normal: Flags, unseen: float) -> Self:
        """From held-out views. Works a few tags at a time, which bounds the memory."""
        width = max(2_000_000 // len(views), 1)
        parts = [
            _sizes(views[..., first : first + width], normal, unseen)
            for first in range(0, views.shape[-1], width)
        ]
        return cls(
            *(np.concatenate(each, -1, dtype=np.float32) for each in zip(*parts, strict=True))
        )

    def covering(self, views: Singles, vouched: Flags) -> Self:
        """Widens the few features that stand out in rows which are known to be normal."""
        size = self.size.copy()
        for first, last in runs(vouched).tolist():
            for start in range(first, last + 1, 1024):
                stop = min(start + 1024, last + 1)
                loudest = np.abs(
                    self.features(views[max(start - LEAD, 0) : stop], stop - start)
                ).max(0)
                size = np.maximum(size, self.size * np.where(loudest > _STANDS_OUT, loudest / 2, 1))
        return replace(self, size=size)

    def features(self, views: Singles, rows: int) -> Singles:
        """(rows, lengths, views, tags) for the last `rows`, in units of their size."""
        features = np.empty((rows, *self.size.shape), np.float32)
        for index, sums in enumerate(_gated_sums(views, self.jitter, rows)):
            np.divide(sums, LENGTHS[index] * self.size[index], out=features[:, index])
        return features

    def evidence(self, features: Singles) -> Singles:
        """Minus the log likelihood of each feature, above that of zero."""
        evidence: Singles = np.square(features)
        evidence /= self.freedom
        np.log1p(evidence, out=evidence)
        evidence *= self.freedom / 2
        return evidence

    def score(self, views: Singles, rows: int) -> Floats:
        """The log of the features' summed odds: one loud feature counts, and so do many faint."""
        odds = np.zeros(rows)
        with np.errstate(over="ignore"):
            for sums, (gain, power) in zip(
                _gated_sums(views, self.jitter, rows), self._tails, strict=True
            ):
                each = np.square(sums).reshape(rows, -1)
                each *= gain
                each += 1
                np.log(each, out=each)
                each *= power
                np.exp(each, out=each)
                # Features at rest are left out, or their sheer number would hide a change.
                each -= 1
                odds += each @ np.ones(len(gain), np.float32)
        score = np.log(np.maximum(odds, 1e-3))
        if (loud := np.isinf(odds)).any():
            evidence = self.evidence(self.features(views, rows)[loud]).reshape(loud.sum(), -1)
            most = evidence.max(1)
            score[loud] = most + np.log(np.exp(evidence - most[:, None]).sum(1, np.float64))
        return np.asarray(score)

    @cached_property
    def _tails(self) -> list[tuple[Singles, Singles]]:
        """For each length, `evidence` is power * log(1 + gain * sum ** 2)."""
        return [
            ((1 / (np.square(length * size) * freedom)).ravel(), freedom.ravel() / 2)
            for length, size, freedom in zip(LENGTHS, self.size, self.freedom, strict=True)
        ]

    def score_all(self, views: Singles) -> Floats:
        size = max(100_000 // views.shape[-1], 1024)
        return np.concatenate(
            [
                self.score(
                    views[max(first - LEAD, 0) : first + size], min(size, len(views) - first)
                )
                for first in range(0, len(views), size)
            ]
        )


def soften(residuals: Singles) -> Singles:
    softened: Singles = residuals * np.float32(1 / SOFT)
    np.arcsinh(softened, out=softened)
    softened *= SOFT
    return softened


def _jitter(views: Singles) -> Singles:
    motion = views[:, MOTION]
    jump = np.arcsinh(np.abs(motion - lagged(motion, 1, 0)) / sqrt(2))
    return np.asarray(jump)


def _sums(views: Singles, usual_jitter: Singles, rows: int) -> Iterator[Singles]:
    """For each length, the sums of the last `rows`."""
    sums = np.concatenate([soften(views), (_jitter(views) - usual_jitter)[:, None]], 1)
    for have, length in pairwise((1, *LENGTHS)):
        sums = widen(sums, have, length)
        last = sums[len(sums) - rows :].copy()
        np.maximum(last[:, JITTER], 0, out=last[:, JITTER])  # calm is no fault
        yield last


def _gated_sums(views: Singles, usual_jitter: Singles, rows: int) -> Iterator[Singles]:
    """A long mean counts only as far as the next shorter one agrees, so it ends with the fault."""
    each = _sums(views[-rows - LEAD :], usual_jitter, rows)
    shorter = next(each)
    yield shorter
    for sums, (have, length) in zip(each, pairwise(LENGTHS), strict=True):
        bound = shorter * np.float32(GATE * length / have)
        zeros = np.zeros_like(bound)  # numpy compares with an array faster than with a number
        np.maximum(sums, np.minimum(bound, zeros), out=sums)
        shorter = np.minimum(sums, np.maximum(bound, zeros, out=bound), out=sums)
        yield shorter


def _sizes(views: Singles, normal: Flags, unseen: float) -> tuple[Singles, Floats, Floats]:
    known = views[normal, MOTION] != 0
    jitter = (_jitter(views)[normal].sum(0) / np.maximum(known.sum(0), 1)).astype(np.float32)
    presence = np.maximum((views[normal, 0] != 0).mean(0), 1 / len(views))
    sizes, freedoms = [], []
    for length, sums in zip(LENGTHS, _sums(views, jitter, len(views)), strict=True):
        means = sums[normal] / length
        variance = np.square(means).mean(0, dtype=np.float64) / presence
        tail = np.quantile(np.abs(means), TAIL, axis=0) / NormalDist().inv_cdf((1 + TAIL) / 2)
        sizes.append(np.maximum(np.maximum(variance, tail**2), 0.5 / length))
        freedoms.append(independent_rows(means.reshape(len(means), -1)).reshape(variance.shape))
    drift = unseen * (DRIFT + DRIFT_SHOWN * variance)
    drift[JITTER] = unseen * DRIFT_JITTER
    size = np.sqrt(np.stack(sizes) + np.square(FLOORS)[:, None] + drift)
    return jitter, size, np.clip(freedoms, 2, MOST_FREEDOM)
