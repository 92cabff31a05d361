"""The linear detector: each view of each tag, averaged over four lengths of time.

A *feature* is one view of one tag at one length. Each is set against its own held-out size, with
an allowance for what short history cannot have shown, and the evidence of all is pooled.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import log, sqrt
from typing import Self

import numpy as np
from scipy.special import ndtri

from ntlstream.detection.trailing import independent_rows, lagged, runs, widen
from ntlstream.detection.views import MOTION, Singles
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
        for index, means in enumerate(_means(views, self.jitter)):
            np.divide(means[len(views) - rows :], self.size[index], out=features[:, index])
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
        evidence = self.evidence(self.features(views, rows)).reshape(rows, -1)
        most = evidence.max(1, keepdims=True)
        evidence -= most
        total = np.exp(evidence, out=evidence).sum(1, dtype=np.float64)
        top = most[:, 0].astype(np.float64)
        # Features at rest are left out, or their sheer number would hide a change in the others.
        return np.asarray(top + np.log(np.maximum(total - evidence.shape[1] * np.exp(-top), 1e-3)))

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
    return np.asarray(SOFT * np.arcsinh(residuals / SOFT))


def _jitter(views: Singles) -> Singles:
    motion = views[:, MOTION]
    jump = np.arcsinh(np.abs(motion - lagged(motion, 1, 0)) / sqrt(2))
    return np.asarray(jump)


def _means(views: Singles, usual_jitter: Singles, gated: bool = True) -> Iterator[Singles]:
    """A long mean counts only as far as the next shorter one agrees, so it ends with the fault."""
    sums = np.concatenate([soften(views), (_jitter(views) - usual_jitter)[:, None]], 1)
    shorter = None
    for have, length in zip((1, *LENGTHS), LENGTHS, strict=False):
        sums = widen(sums, have, length)
        means = sums / length
        np.maximum(means[:, JITTER], 0, out=means[:, JITTER])  # calm is no fault
        if shorter is not None and gated:
            shorter = GATE * shorter
            means = np.minimum(np.maximum(means, np.minimum(shorter, 0)), np.maximum(shorter, 0))
        yield means
        shorter = means


def _sizes(views: Singles, normal: Flags, unseen: float) -> tuple[Singles, Floats, Floats]:
    known = views[normal, MOTION] != 0
    jitter = (_jitter(views)[normal].sum(0) / np.maximum(known.sum(0), 1)).astype(np.float32)
    presence = np.maximum((views[normal, 0] != 0).mean(0), 1 / len(views))
    sizes, freedoms = [], []
    for length, every in zip(LENGTHS, _means(views, jitter, gated=False), strict=True):
        means = every[normal]
        variance = np.square(means).mean(0, dtype=np.float64) / presence
        tail = np.quantile(np.abs(means), TAIL, axis=0) / ndtri((1 + TAIL) / 2)
        sizes.append(np.maximum(np.maximum(variance, tail**2), 0.5 / length))
        freedoms.append(independent_rows(means.reshape(len(means), -1)).reshape(variance.shape))
    drift = unseen * (DRIFT + DRIFT_SHOWN * variance)
    drift[JITTER] = unseen * DRIFT_JITTER
    size = np.sqrt(np.stack(sizes) + np.square(FLOORS)[:, None] + drift)
    return jitter, size, np.clip(freedoms, 2, MOST_FREEDOM)
