"""Readings that no model should learn from. One -9999 would make a tag's range a thousandfold."""

import numpy as np

from ntlstream.detection.features.trailing import runs
from ntlstream.records import Flags, Floats

FEWEST_READINGS = 60  # rows; with fewer, a tag has shown neither its range nor that it is constant
BRIEF = 8  # rows; a longer excursion is left to the latent labels
FAR = 3  # spans of the usual range, beyond it: a process seldom leaps so far, but a bad value does
FROZEN_AT_LEAST = 12  # rows; a coarse sensor repeats itself for a few by chance
_RARE = 2  # occasions; what comes more often is how the tag behaves
_TRIMMED = 0.005  # of the readings at either end, so that a glitch does not set the usual range
_LIVELY = 50  # changes of value; a tag with fewer may be a setpoint


def glitches(values: Floats) -> Flags:
    """(rows, tags): brief wild values, and the odd freeze of a tag that otherwise keeps moving."""
    found = np.zeros(values.shape, bool)
    for tag, column in enumerate(values.T):
        for first, last in (*_wild(column), *_frozen(column)):
            found[first : last + 1, tag] = True
    return found


def _wild(column: Floats) -> list[list[int]]:
    """An excursion that recurs is how the plant runs, unless it is always the very same number."""
    known = column[~np.isnan(column)]
    if not len(known):
        return []
    trimmed = max(_TRIMMED, min(BRIEF / len(known), 0.1))
    low, high = np.quantile(known, [trimmed, 1 - trimmed])
    wild = (column < low - FAR * (high - low)) | (column > high + FAR * (high - low))
    spans = runs(wild)
    if low == high or min(len(spans), len(np.unique(column[wild]))) > _RARE:
        return []
    return list(spans[spans[:, 1] - spans[:, 0] < BRIEF].tolist())


def _frozen(column: Floats) -> list[list[int]]:
    repeated = np.append(False, column[1:] == column[:-1])
    if (~repeated & ~np.isnan(column)).sum() < _LIVELY:
        return []
    spans = runs(repeated & (column > np.nanmin(column)) & (column < np.nanmax(column)))
    lengths = spans[:, 1] - spans[:, 0] + 1
    usual = np.sort(lengths)[-_RARE - 1] if len(lengths) > _RARE else 0
    return list(spans[lengths >= max(4 * (usual + 1), FROZEN_AT_LEAST)].tolist())
