"""Puts features on one scale, so that their units and offsets never matter."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from ntlstream.library.samples import Array, Samples
from ntlstream.records import Floats

_WILDEST = 10  # typical deviations; a value further out widens the scale no more than that
_ROUTINE = 0.1  # where this share of rows is alone in moving a feature, that is no sign at all
_FURTHEST = 1e6  # single precision would overflow in the networks' squares


class Scaling(NamedTuple):
    centre: Floats
    scale: Floats

    @classmethod
    def each_feature(cls, values: Array) -> Self:
        """By the median and a clipped deviation, so that anomalies cannot hide their own kind."""
        spreads = [_spread(column) for column in values.T]
        return cls(*np.array([(each.centre, each.scale) for each in spreads]).T)

    @classmethod
    def sparing_rarities(cls, values: Array) -> Self:
        """For a table in which it may be normal to move a feature that seldom moves.

        Such a feature has a tiny scale, so any move stands out. But new normal rows move a still
        feature about as often as a training row is alone in moving one (Good-Turing). The more
        such rows, the nearer each scale is raised to the feature's usual move.
        """
        spreads = [_spread(column) for column in values.T]
        alone = len({each.only_mover for each in spreads} - {None}) / len(values)
        least = min(alone / _ROUTINE, 1)
        return cls(*np.array([(s.centre, max(s.scale, least * s.usual_move)) for s in spreads]).T)

    @classmethod
    def sparing_flags(cls, values: Array) -> Self:
        """Features of 0 and 1 stay so: a rare kind of node is not a hundred deviations out."""
        flag, (centre, scale) = ((values == 0) | (values == 1)).all(0), cls.each_feature(values)
        return cls(np.where(flag, 0, centre), np.where(flag, 1, scale))

    @classmethod
    def as_a_whole(cls, values: Array) -> Self:
        """For embeddings, whose features already share a unit."""
        width, size = values.shape[1], np.sqrt(np.square(values).mean(dtype=np.float64))
        return cls(np.zeros(width), np.full(width, size or 1.0))

    def __call__(self, samples: Samples) -> Samples:
        standard = ((samples.values - self.centre) / self.scale).clip(-_FURTHEST, _FURTHEST)
        return replace(samples, values=standard.astype(np.float32))


class _Spread(NamedTuple):
    centre: float
    scale: float
    usual_move: float  # of the values that are not at the centre
    only_mover: int | None = None  # the row, if just one is not


def _spread(values: Array) -> _Spread:
    column = values.astype(np.float64)
    centre = float(np.median(column))
    away = np.abs(column - centre)
    moved = np.flatnonzero(away > 1e-12 * abs(centre))  # more than rounding error
    if not len(moved):  # constant, so that only its size hints at its unit
        return _Spread(centre, (abs(centre) or 1) / 100, abs(centre) or 1)
    usual = np.median(away[moved])
    scale = usual * np.sqrt(np.square(np.minimum(away / usual, _WILDEST)).mean())
    return _Spread(centre, scale, usual, int(moved[0]) if len(moved) == 1 else None)
