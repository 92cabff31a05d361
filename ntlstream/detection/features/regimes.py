"""Linear relations for each of a plant's ways of running: a mixture of Gaussians.

Several regimes follow modes, cycles and curves that one linear relation cannot. They are used only
where they predict held-out time clearly better, since on a drifting plant they learn the seasons.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ntlstream.detection.features.relations import Relations
from ntlstream.detection.stored import stored
from ntlstream.records import Floats, Ints

COUNTS = (4, 12)  # of regimes that are tried
_ROWS_A_TAG = 8  # that each regime needs, for its relations to be more than noise
_FEWEST_ROWS = 100  # in each regime, on average
_MOST_CELLS = 300_000  # regimes are sought in a sample of this size
_ROUNDS = 8  # the regimes only have to be useful, not to have converged
_POOLED = 0.1  # rows a tag of the whole plant's covariance in each regime's; steadies a small one
_BETTER = 0.7  # a tag's held-out miss must shrink to this share of the simpler model's
_TAGS_BETTER = 0.22  # of the tags, more than those that get worse by as much


@dataclass(frozen=True)
class Regimes:
    means: Floats = stored("regimes.means")  # (regimes, tags)
    precisions: Floats = stored("regimes.precisions")  # (regimes, tags, tags)
    shares: Floats = stored("regimes.shares")

    @classmethod
    def fit(
        cls, rows: Floats, fold: Ints, folds: int, *, several: bool, for_any: bool = False
    ) -> list[Self]:
        """The model of all rows, then one without each fold.

        Several regimes must help a good share of the tags, unless they are to be used `for_any`.
        """
        stride = -(-rows.size // _MOST_CELLS)
        sample, best = rows[::stride], np.zeros(len(rows), np.int64)
        error = cls._held_out_error(sample, best[::stride], fold[::stride], folds)
        for count in COUNTS if several else ():
            if len(sample) < count * max(_ROWS_A_TAG * rows.shape[1], _FEWEST_ROWS):
                break
            clustered = cls._clustered(sample, count)
            own = cls._held_out_error(sample, clustered.regime_of(sample), fold[::stride], folds)
            gained = (own < _BETTER * error).sum() - (error < _BETTER * own).sum()
            if gained >= (1 if for_any else _TAGS_BETTER * (error > 0).sum()):
                best, error = clustered.regime_of(rows), own
        # Rows of no fold are vouched for. A mode that only they show has been seen once or twice.
        seen_once = 2 * np.bincount(best, fold == folds) > np.bincount(best)
        parts = (fold != each for each in range(-1, folds))
        return [
            cls._of(rows[part], best[part], np.flatnonzero(seen_once).tolist()) for part in parts
        ]

    @classmethod
    def _of(cls, rows: Floats, regime: Ints, seen_once: Collection[int] = ()) -> Self:
        """A regime that was `seen_once` varies as the commonest does, until it shows otherwise."""
        tags, counts = rows.shape[1], np.bincount(regime)
        kept = np.flatnonzero(counts > min(tags, counts.max() - 1))
        centred = rows - rows.mean(0)
        pooled = _POOLED * tags * (centred.T @ centred) / len(rows) * (len(kept) > 1)
        means, precisions = [], []
        for each in kept:
            own = rows[regime == each]
            means.append(own.mean(0))
            own -= means[-1]
            products, count = own.T @ own + pooled, len(own)
            if each in seen_once:
                usual = np.atleast_2d(np.cov(rows[regime == counts.argmax()].T))
                products, count = products + _FEWEST_ROWS * usual, count + _FEWEST_ROWS
            precisions.append(Relations.fit(products, count).precision)
        return cls(np.array(means), np.array(precisions), counts[kept] / counts[kept].sum())

    @classmethod
    def _clustered(cls, rows: Floats, count: int) -> Self:
        """Seeded as k-means++ is, then refined by hard expectation-maximisation."""
        rng = np.random.default_rng(0)
        distances = [np.square(rows - np.median(rows, 0)).sum(1)]
        for _ in range(count - 1):
            nearest = np.min(distances, 0) + 1e-12
            centre = rows[rng.choice(len(rows), p=nearest / nearest.sum())]
            distances.append(np.square(rows - centre).sum(1))
        model = cls._of(rows, np.argmin(distances, 0))
        for _ in range(_ROUNDS):
            model = cls._of(rows, model.regime_of(rows))
        return model

    @classmethod
    def _held_out_error(cls, rows: Floats, regime: Ints, fold: Ints, folds: int) -> Floats:
        """Each tag's large misses, which are what a detector has to allow for."""
        misses = [
            cls._of(rows[fold != each], regime[fold != each])._misses(rows[fold == each])
            for each in range(folds)
            if 0 < (fold == each).sum() < len(fold)
        ]
        return np.asarray(np.quantile(np.abs(np.concatenate(misses or [rows])), 0.95, axis=0))

    def _misses(self, rows: Floats) -> Floats:
        """Residuals, with each tag's regime chosen by the other tags alone.

        A tag that helps to choose is always near its regime's mean, however little that predicts.
        """
        centred, own = rows - self.means[:, None], self._own[:, None]
        pull = centred @ self.precisions
        if len(self.means) == 1:
            return np.asarray(pull[0] / self._own)
        whole = np.vecdot(centred, pull) + self._costs[:, None]
        regime = (whole[..., None] - np.square(pull) / own + np.log(own)).argmin(0)
        return np.asarray(np.take_along_axis(pull / own, regime[None], 0)[0])

    def regime_of(self, rows: Floats) -> Ints:
        return self._solved(rows)[0]

    def residuals(self, rows: Floats) -> Floats:
        """Each tag's distance from what the others imply, in the row's likeliest regime."""
        regime, _, pull = self._solved(rows)
        return np.asarray(pull / (self._own[regime] if len(self.means) > 1 else self._own))

    def pull(self, rows: Floats) -> Floats:
        """Each tag's miss times its mean precision. Offsets add to that about in proportion."""
        misses = np.where(np.isnan(rows), 0, self._misses(self.complete(rows)))
        return np.asarray(misses * self.mean_precision.diagonal())

    @cached_property
    def mean_precision(self) -> Floats:
        return np.asarray(np.tensordot(self.shares, self.precisions, 1))

    def complete(self, rows: Floats) -> Floats:
        """Each NaN becomes what the rest of its row implies."""
        regime, centred, _ = self._solved(rows)
        return np.asarray(centred + self.means[regime])

    def typical_weights(self) -> Floats:
        """A row's departure times these gives its residuals, in the commonest regime."""
        return self._relations[int(self.shares.argmax())].weights(self.means.shape[1])

    def typical_precision(self) -> Floats:
        """One over the variance of each tag's residual, in that regime."""
        return np.asarray(self._own[self.shares.argmax()])

    def _solved(self, rows: Floats) -> tuple[Ints, Floats, Floats]:
        """Each row's regime, its completed departure from there, and that times the precision."""
        if len(self.means) == 1:
            centred = self._relations[0].complete(rows - self.means[0])
            return np.zeros(len(rows), np.int64), centred, centred @ self.precisions[0]
        centred = rows - self.means[:, None]
        if np.isnan(rows).any():
            pairs = zip(self._relations, centred, strict=True)
            centred = np.stack([relations.complete(own) for relations, own in pairs])
        pull = centred @ self.precisions
        regime = (np.vecdot(centred, pull) + self._costs[:, None]).argmin(0)
        place = regime, np.arange(len(rows))
        return regime, centred[place], pull[place]

    @cached_property
    def _own(self) -> Floats:
        """(regimes, tags): one over the variance of each tag's residual."""
        return np.asarray(self.precisions.diagonal(axis1=1, axis2=2).copy())

    @cached_property
    def _relations(self) -> list[Relations]:
        return [Relations(precision) for precision in self.precisions]

    @cached_property
    def _costs(self) -> Floats:
        """Minus twice the log density at each regime's centre."""
        return np.asarray(-np.linalg.slogdet(self.precisions)[1] - 2 * np.log(self.shares))
