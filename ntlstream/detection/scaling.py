"""Puts tags on one scale, so that a tag's unit and offset never matter."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.detection.trailing import lagged, repeats
from ntlstream.records import Flags, Floats

_FURTHEST = 1e6


@dataclass(frozen=True)
class Scaler:
    """A totaliser only ever rises, so its *signal* is its increase. Any other's is its value."""

    totaliser: Flags
    resets: Flags  # totalisers that have been seen to start again
    moving: Flags  # tags that varied in training; the others are left to the guards
    centre: Floats  # of the moving tags
    scale: Floats

    @classmethod
    def fit(cls, values: Floats, normal: Flags) -> Self:
        steps = np.diff(values, axis=0)[normal[1:] & normal[:-1]]
        rises, falls = (steps > 0).sum(0), (steps < 0).sum(0)
        # A tank that fills slowly and drains fast does not drain within one row.
        sheer = (steps < -20 * np.fmax.reduce(steps, 0, initial=0)).sum(0)
        totaliser = (rises >= 12) & (falls == sheer)
        resets = totaliser & (falls > 0)
        signal = _signal(values, totaliser, resets)[normal]
        span = np.fmax.reduce(signal) - np.fmin.reduce(signal)
        moving = span > 1e-14 * np.fmax.reduce(np.abs(values))  # more than rounding error
        signal = signal[:, moving]
        # The floor keeps a pump that rarely runs from being a hundred deviations out when it does.
        scale = np.maximum(np.nanstd(signal, 0), span[moving] / 8)
        return cls(totaliser, resets, moving, np.nanmean(signal, 0), scale)

    def signal(self, values: Floats) -> Floats:
        return _signal(values, self.totaliser, self.resets)

    def standardise(self, signal: Floats) -> Floats:
        """The moving tags alone."""
        reach = _FURTHEST * self.scale
        standard: Floats = (signal[:, self.moving] - self.centre).clip(-reach, reach) / self.scale
        return standard


def _signal(values: Floats, totaliser: Flags, resets: Flags) -> Floats:
    if not totaliser.any():
        return values
    increase = values[:, totaliser] - lagged(values[:, totaliser], 1)
    increase[(increase < 0) & resets[totaliser]] = np.nan
    pause = repeats(values)
    increase[pause | lagged(pause, 1, False)] = np.nan
    signal = values.copy()
    signal[:, totaliser] = increase
    return signal
