"""Puts tags on one scale, so that a tag's unit and offset never matter."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.detection.features.trailing import lagged, repeats
from ntlstream.records import Flags, Floats

_FURTHEST = 1e6
_FEWEST_COUNTS, _OFTEN = 3, 0.02
_SHEER = 20  # times its largest increase


@dataclass(frozen=True)
class Scaler:
    """A totaliser counts one way, so its *signal* is its increase. Any other tag's is its value."""

    totaliser: Flags
    resets: Floats  # the step by which a totaliser has been seen to start again, at least; else NaN
    moving: Flags  # tags that varied in training; the others are left to the guards
    centre: Floats  # of the moving tags
    scale: Floats

    @classmethod
    def fit(cls, values: Floats, normal: Flags) -> Self:
        steps = np.diff(values, axis=0)[normal[1:] & normal[:-1]]
        steps *= (way := np.where((steps > 0).sum(0) >= (steps < 0).sum(0), 1, -1))
        onward = (steps > 0).sum(0)
        # A tank that fills slowly and drains fast does not drain within one row.
        sheer = steps < -(reset := _SHEER * np.fmax.reduce(steps, 0, initial=0))
        slips = (steps < 0) & ~sheer
        totaliser = (onward >= _FEWEST_COUNTS) & (100 * slips.sum(0) <= onward)
        totaliser &= -100 * steps.sum(0, where=slips) <= steps.sum(0, where=steps > 0)
        resets = np.where(totaliser & sheer.any(0), -way * reset, np.nan)
        signal = _signal(values, totaliser, resets)[normal]
        span = np.fmax.reduce(signal) - np.fmin.reduce(signal)
        moving = span > 1e-14 * np.fmax.reduce(np.abs(values))  # more than rounding error
        moving &= ~totaliser | (onward >= _OFTEN * len(steps))  # a rare count is no signal
        signal = signal[:, moving]
        # The floor keeps a pump that rarely runs from being a hundred deviations out when it does.
        scale = np.maximum(np.nanstd(signal, 0), span[moving] / 8)
        return cls(totaliser, resets, moving, np.nanmean(signal, 0), scale)

    def signal(self, values: Floats) -> Floats:
        return _signal(values, self.totaliser, self.resets)

    def standardise(self, signal: Floats) -> Floats:
        """The moving tags alone."""
        reach = _FURTHEST * self.scale
        standard: Floats = signal.compress(self.moving, 1)
        standard -= self.centre
        np.minimum(np.maximum(standard, -reach, out=standard), reach, out=standard)
        standard /= self.scale
        return standard


def _signal(values: Floats, totaliser: Flags, resets: Floats) -> Floats:
    if not totaliser.any():
        return values
    increase = values[:, totaliser] - lagged(values[:, totaliser], 1)
    increase[increase / resets[totaliser] > 1] = np.nan
    pause = repeats(values)
    increase[pause | lagged(pause, 1, False)] = np.nan
    signal = values.copy()
    signal[:, totaliser] = increase
    return signal
