"""How far each standardised tag is from what is expected of it, on five bases.

- level: from its mean
- balance: from what the other tags imply now
- motion: from what they and the last two rows imply
- recent: from its own values a few rows ago, unless it has only gone back to where it was earlier
- jitter: how much its step differs from the one before
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Self, get_args

import numpy as np

from ntlstream.detection.features.regimes import Regimes
from ntlstream.detection.features.relations import Relations, without_holes
from ntlstream.detection.features.trailing import (
    independent_rows,
    lagged,
    trailing_mean,
    zeroed,
)
from ntlstream.detection.stored import stored
from ntlstream.records import Basis, Flags, Floats, Singles
from ntlstream.system.compiled import Flags1, Floats2, Singles2, Singles3, compiled, shared

BASES: tuple[Basis, ...] = get_args(Basis)
LEVEL, BALANCE, MOTION, RECENT, JITTER = range(len(BASES))
LAGS = 2  # rows that the motion residual looks back: enough for a level and a slope
MEAN_ROWS = 16  # in each of a tag's own past values
_LATELY, _EARLIER = 4, 200  # rows back to those. A fault of up to 200 rows ends without a rebound
CONTEXT = _EARLIER + MEAN_ROWS  # rows before a row that its residuals depend on
SHORT_CONTEXT = _LATELY + MEAN_ROWS  # the same, for those that a cut in the rows could inflate
FOLDS = 5  # each is judged by relations from four fifths of the history, nearly as good as all
WANDERS = 14  # a tag worth fewer independent draws has not shown its range
_QUIETEST = 0.02  # deviations; a wandering tag's small steps are not scaled up any further
_WILD = 8  # deviations. No reading pulls on the relations harder than this
_MOST_CAUSES = 64  # a block; bounds the time on a wide plant, whose other tags wait their turn
_CHUNK = 8192  # rows; bounds the memory


@dataclass(frozen=True)
class Residuals:
    regimes: Regimes
    # Two tags that both drift seem related, so these enter as departures from their recent mean.
    wandering: Flags = stored("relations.wandering")
    offset: Floats = stored("relations.offset")
    gain: Floats = stored("relations.gain")
    motion_precision: Floats = stored("relations.motion")
    correlation: Floats = stored("relations.correlation")

    @classmethod
    def fit(
        cls,
        standard: Floats,
        may_wander: Flags,
        glitchy: Flags,
        normal: Flags,
        vouched: Flags,
        *,
        regimes: bool = True,
    ) -> tuple[Self, Singles]:
        """Also gives each row's residuals under relations that were fitted without its time.

        Rows that are `vouched` for are never held out: they may be all there is of a mode.
        """
        tags = standard.shape[1]
        wandering = (independent_rows(standard[normal]) < WANDERS) & may_wander
        steady = _detrended(standard, wandering)
        offset = np.where(wandering, np.nanmean(steady[normal], 0), 0)
        gain = np.where(wandering, 1 / np.fmax(np.nanstd(steady[normal], 0), _QUIETEST), 1)
        filled = without_holes((steady - offset) * gain, normal, _WILD, glitchy)
        del steady
        usable = normal & lagged(normal, 1, False) & lagged(normal, LAGS, False)

        edges = np.searchsorted(normal.cumsum(), np.linspace(0, normal.sum(), FOLDS + 1), "right")
        edges[0] = 0
        fold = np.where(vouched, FOLDS, np.repeat(np.arange(FOLDS), np.diff(edges)))
        # A fold's products are worked out again below: on a wide plant, all would fill the memory.
        parts = (_products(filled, usable & (fold == each)) for each in range(FOLDS + 1))
        products, count = reduce(np.add, parts), int(usable.sum())
        root = np.sqrt(products.diagonal()[:tags]) + 1e-9
        whole, *without = Regimes.fit(filled[usable], fold[usable], FOLDS, several=regimes)
        fitted = cls(
            whole,
            wandering,
            offset,
            gain,
            Relations.fit(products, count).precision,
            products[:tags, :tags] / root / root[:, None],
        )
        held_out = np.empty((len(standard), len(BASES), tags), np.float32)
        for each, (start, stop) in enumerate(pairwise(edges)):
            own = usable & (fold == each)
            motion = Relations.fit(products - _products(filled, own), count - int(own.sum()))
            others = replace(fitted, motion_precision=motion.precision, regimes=without[each])
            for first, end in chunks(start, stop):
                held_out[first:end] = others(standard[:end], end - first)
            del motion, others
        return fitted, held_out

    def __call__(self, standard: Floats, count: int) -> Singles:
        """(count, bases, tags) for the last rows, in deviations; 0 where unknown."""
        return self.related(self.own(standard, count), self.steady(standard, count + LAGS))

    def own(self, standard: Floats, count: int) -> Singles:
        """The same, but only on the bases that rest on no other tag."""
        own = _last(standard, count + CONTEXT).astype(np.float32)
        return _own(own, trailing_mean(own, MEAN_ROWS))

    def related(self, own: Singles, steady: Floats, aside: Flags | None = None) -> Singles:
        """With the other bases, from the `steady` values of these rows and those before."""
        steady, aside = _last(steady, len(own) + LAGS), self._none if aside is None else aside
        return _related(own, self._balance(steady), self._moving(steady), aside)

    def on(self, basis: int, standard: Floats, tags: slice) -> Floats:
        """(rows, tags): one basis of all the rows, for less work than all five."""
        if basis not in (BALANCE, MOTION):
            return self.own(standard[:, tags], len(standard))[:, basis].astype(np.float64)
        steady = _last(self.steady(standard, len(standard)), len(standard) + LAGS)
        return zeroed((self._balance if basis == BALANCE else self._moving)(steady)[:, tags])

    def _balance(self, steady: Floats) -> Floats:
        return np.asarray(self.regimes.residuals(steady[LAGS:]) / self.gain)

    def _moving(self, steady: Floats) -> Floats:
        count = len(steady) - LAGS
        lags = np.concatenate([steady[LAGS - lag :][:count] for lag in range(LAGS + 1)], 1)
        if (holes := np.isnan(steady)).any():
            lags[holes[LAGS:].all(1)] = 0  # an empty row has nothing to solve for
            lags = self._motion.complete(lags)
        return np.asarray(lags @ self._motion_weights)

    def departure(self, standard: Floats, count: int, tags: Flags) -> Floats:
        """How far these tags are, together, from what the others imply in the last rows."""
        others = np.where(tags, np.nan, self.steady(standard, count))
        implied = np.where(self.wandering, 0, self.regimes.complete(others))
        return np.asarray(standard[-count:] - implied)[:, tags]

    def causes(self, balance: Floats, movable: Flags, least: Floats) -> Floats:
        """Offsets of as few `movable` tags as it takes to account for these balance residuals.

        A drifting tag shows in the residuals of its neighbours too, and they have not moved. A
        residual under its `least` is left alone: chasing noise lets related tags stray together.
        """
        weights, surest = self.regimes.typical_weights(), self.regimes.typical_precision() * movable
        left, offsets = balance.copy(), np.zeros(len(balance))
        for _ in range(min(int(movable.sum()), _MOST_CAUSES)):
            gain = surest * np.square(left) * (np.abs(left) > least) * (offsets == 0)
            if not gain[tag := int(gain.argmax())]:
                break
            offsets[tag] = left[tag]
            left -= left[tag] * weights[tag]
        return offsets

    def carry(self) -> Singles:
        """(tags, bases * tags): the variance that each residual gains from a unit in a tag."""
        tags, gains = len(self.gain), np.square(self.gain)[:, None]
        balance = gains * np.square(self.regimes.typical_weights() / self.gain)
        motion = gains * np.square(self._motion_weights).reshape(-1, tags, tags).sum(0)
        own = np.eye(tags)
        return (
            np.stack([own, balance, motion, own, 6 * own], 1).reshape(tags, -1).astype(np.float32)
        )

    @cached_property
    def _none(self) -> Flags:
        return np.zeros(len(self.gain), bool)

    @cached_property
    def _motion(self) -> Relations:
        return Relations(self.motion_precision)

    @cached_property
    def _motion_weights(self) -> Floats:
        return self._motion.weights(len(self.gain)) / self.gain

    def steady(self, standard: Floats, count: int) -> Floats:
        """The last rows as the relations take them."""
        if not self.wandering.any():
            return standard[-count:]
        detrended = _detrended(standard[-count - MEAN_ROWS :], self.wandering)
        return (detrended[-count:] - self.offset) * self.gain


@shared
def _known(value: np.float32) -> np.float32:
    return value if value == value else np.float32(0)


@compiled
def _own(values: Singles2, means: Singles2) -> Singles:
    count, tags = len(values) - CONTEXT, values.shape[1]
    residuals = np.zeros((count, len(BASES), tags), np.float32)
    for row in range(CONTEXT, len(values)):
        own, lately, earlier = residuals[row - CONTEXT], means[row - _LATELY], means[row - _EARLIER]
        now, last, before = values[row], values[row - 1], values[row - 2]
        for tag in range(tags):
            own[LEVEL, tag] = _known(now[tag])
        for tag in range(tags):
            ends = np.minimum(lately[tag], earlier[tag]), np.maximum(lately[tag], earlier[tag])
            own[RECENT, tag] = _known(now[tag] - np.minimum(np.maximum(now[tag], ends[0]), ends[1]))
        for tag in range(tags):
            own[JITTER, tag] = _known((now[tag] - last[tag]) - (last[tag] - before[tag]))
    return residuals


@compiled
def _related(own: Singles3, balance: Floats2, motion: Floats2, aside: Flags1) -> Singles:
    residuals = np.empty(own.shape, np.float32)
    for row in range(len(own)):
        for basis in (LEVEL, RECENT, JITTER):
            for tag in range(len(aside)):
                residuals[row, basis, tag] = own[row, basis, tag] * np.float32(not aside[tag])
        for tag in range(len(aside)):
            residuals[row, BALANCE, tag] = _known(np.float32(balance[row, tag]))
            residuals[row, MOTION, tag] = _known(np.float32(motion[row, tag]))
    return residuals


def chunks(start: int, stop: int, size: int = _CHUNK) -> Iterator[tuple[int, int]]:
    return ((first, min(first + size, stop)) for first in range(start, stop, size))


def _last(values: Floats, count: int) -> Floats:
    """So many rows; those before the first are unknown."""
    if len(values) >= count:
        return values[-count:]
    return np.concatenate([np.full((count - len(values), values.shape[1]), np.nan), values])


def _detrended(standard: Floats, wandering: Flags) -> Floats:
    if not wandering.any():
        return standard
    steady = standard.copy()
    steady[:, wandering] -= trailing_mean(standard[:, wandering], MEAN_ROWS)
    return steady


def _products(filled: Floats, chosen: Flags) -> Floats:
    rows = np.flatnonzero(chosen)
    products = np.zeros((filled.shape[1] * (LAGS + 1),) * 2)
    for first, end in chunks(0, len(rows)):
        vectors = np.hstack([filled[rows[first:end] - lag] for lag in range(LAGS + 1)])
        products += vectors.T @ vectors
    return products
