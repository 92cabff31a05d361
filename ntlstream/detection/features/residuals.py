"""Three views of a standardised row, which every detector reads.

- level: how far each tag is from its mean
- balance: how far it is from what the other tags imply now
- motion: how far it is from what they and the last two rows imply
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ntlstream.detection.features.relations import Relations
from ntlstream.detection.features.trailing import (
    held,
    independent_rows,
    lagged,
    repeats,
    widen,
    zeroed,
)
from ntlstream.records import Flags, Floats

Singles = NDArray[np.float32]

LEVEL, BALANCE, MOTION = range(3)
LAGS = 2
TREND_ROWS = 16
LEAD = TREND_ROWS + LAGS  # rows before a row that its views depend on
FOLDS = 5
WANDERS = 14  # a tag worth fewer independent draws has not shown its range
_QUIETEST = 0.02
_CHUNK = 8192


@dataclass(frozen=True)
class Views:
    wandering: Flags  # these enter the relations as departures from their recent mean
    offset: Floats
    gain: Floats
    balance: Relations
    motion: Relations
    spread: Floats  # (views, tags): the size of normal, held-out residuals
    correlation: Floats

    @classmethod
    def fit(cls, standard: Floats, normal: Flags, vouched: Flags) -> tuple["Views", Singles]:
        """Also gives each row's views under relations that were fitted without its time."""
        tags = standard.shape[1]
        wandering = independent_rows(standard[normal]) < WANDERS
        steady = _detrended(standard, wandering)
        offset = np.where(wandering, np.nanmean(steady[normal], 0), 0)
        gain = np.where(wandering, 1 / np.fmax(np.nanstd(steady[normal], 0), _QUIETEST), 1)
        filled = np.nan_to_num(held((steady - offset) * gain))
        usable = normal & lagged(normal, 1, False) & lagged(normal, LAGS, False)

        edges = np.searchsorted(normal.cumsum(), np.linspace(0, normal.sum(), FOLDS + 1), "right")
        edges[0] = 0
        folds = [_products(filled, usable & ~vouched, *span) for span in pairwise(edges)]
        parts = [*folds, _products(filled, usable & vouched, 0, len(filled))]
        products, count = sum(part[0] for part in parts), sum(part[1] for part in parts)

        def fitted(products: Floats, count: int) -> "Views":
            balance = Relations.fit(products[:tags, :tags], count)
            motion = Relations.fit(products, count)
            root = np.sqrt(products.diagonal()[:tags]) + 1e-9
            correlation = products[:tags, :tags] / root / root[:, None]
            return cls(wandering, offset, gain, balance, motion, np.ones((3, tags)), correlation)

        held_out = np.empty((len(standard), 3, tags), np.float32)
        for (start, stop), (own, own_count) in zip(pairwise(edges), folds, strict=True):
            others = fitted(products - own, count - own_count)
            held_out[start:stop] = others.between(standard, start, stop)
        known = (~np.isnan(standard[normal])).sum(0)
        squares = np.square(held_out[normal]).sum(0, dtype=np.float64)
        spread = np.maximum(np.sqrt(squares / known), _QUIETEST)
        spread[LEVEL] = 1
        held_out /= spread.astype(np.float32)
        return replace(fitted(np.asarray(products), count), spread=spread), held_out

    def __call__(self, standard: Floats, count: int) -> Singles:
        """(count, views, tags) for the last rows, in units of their spread; 0 where unknown."""
        tags = standard.shape[1]
        steady = self._steady(standard, count + LAGS)
        fresh = np.full((count + LAGS, tags), np.nan)
        fresh[-len(steady) :] = steady
        # A row that was only held says nothing about motion.
        unknown = np.ones(len(fresh), bool)
        unknown[-len(steady) :] = repeats(standard[-len(fresh) - 1 :])[-len(steady) :]
        fresh[unknown] = np.nan
        recent = np.concatenate([fresh[LAGS - lag :][:count] for lag in range(LAGS + 1)], 1)
        recent[unknown[LAGS:]] = 0
        views = np.empty((count, 3, tags), np.float32)
        views[:, LEVEL] = zeroed(standard[-count:])
        views[:, BALANCE] = self.balance.complete(steady[-count:]) @ self._weights[0]
        views[:, MOTION] = self.motion.complete(recent) @ self._weights[1]
        return views

    @cached_property
    def _weights(self) -> tuple[Floats, Floats]:
        tags, spread = len(self.gain), self.spread
        return self.balance.weights(tags) / spread[BALANCE], self.motion.weights(tags) / spread[
            MOTION
        ]

    def _steady(self, standard: Floats, count: int) -> Floats:
        if not self.wandering.any():
            return standard[-count:]
        detrended = _detrended(standard[-count - TREND_ROWS :], self.wandering)
        return (detrended[-count:] - self.offset) * self.gain

    def between(self, standard: Floats, start: int, stop: int) -> Singles:
        """The views of these rows, a chunk at a time."""
        parts = [np.empty((0, 3, standard.shape[1]), np.float32)]
        for first in range(start, stop, _CHUNK):
            end = min(first + _CHUNK, stop)
            parts.append(self(standard[:end], end - first))
        return np.concatenate(parts)

    def steady_level(self, standard: Floats, count: int) -> Floats:
        """The level that the relations see, with what the others imply for a missing tag."""
        return self.balance.complete(self._steady(standard, count))

    def carry(self) -> Singles:
        """(tags, views * tags): the variance that each view gains from a unit of it in a tag."""
        tags = len(self.gain)
        gains = np.square(self.gain)[:, None]
        balance = gains * np.square(self.balance.weights(tags))
        motion = gains * np.square(self.motion.weights(tags)).reshape(-1, tags, tags).sum(0)
        carried = np.stack([np.eye(tags), balance, motion], 1) / np.square(self.spread)
        return np.asarray(carried.reshape(tags, -1), np.float32)


def _detrended(standard: Floats, wandering: Flags) -> Floats:
    if not wandering.any():
        return standard
    part = standard[:, wandering]
    known = ~np.isnan(part)
    total = widen(np.where(known, part, 0), 1, TREND_ROWS)
    steady = standard.copy()
    steady[:, wandering] = part - total / np.maximum(widen(known * 1.0, 1, TREND_ROWS), 1)
    return steady


def _products(filled: Floats, usable: Flags, start: int, stop: int) -> tuple[Floats, int]:
    rows = start + np.flatnonzero(usable[start:stop])
    products = np.zeros((filled.shape[1] * (LAGS + 1),) * 2)
    for first in range(0, len(rows), _CHUNK):
        vectors = np.hstack([filled[rows[first : first + _CHUNK] - lag] for lag in range(LAGS + 1)])
        products += vectors.T @ vectors
    return products, len(rows)
