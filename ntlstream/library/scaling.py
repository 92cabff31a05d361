"""Puts features on one scale, so that their units and offsets never matter."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from ntlstream.library.samples import Array, Samples
from ntlstream.records import Floats

_WILDEST = 10  # typical deviations; a value further out widens the scale no more than that
_FURTHEST = 1e6  # single precision would overflow in the networks' squares


class Scaling(NamedTuple):
    centre: Floats
    scale: Floats

    @classmethod
    def each_feature(cls, values: Array) -> Self:
        """By the median and a clipped deviation, so that anomalies cannot hide their own kind."""
        centre, scale = np.array([_robust(column.astype(np.float64)) for column in values.T]).T
        return cls(centre, scale)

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


def _robust(column: Floats) -> tuple[float, float]:
    centre = float(np.median(column))
    away = np.abs(column - centre)
    moved = away[away > 1e-12 * abs(centre)]  # more than rounding error
    if not len(moved):  # constant, so that only its size hints at its unit
        return centre, (abs(centre) or 1) / 100
    typical = np.median(moved)
    return centre, typical * np.sqrt(np.square(np.minimum(away / typical, _WILDEST)).mean())
