"""Tells which values were held in rows that release 0.1.0 stored, which do not say.

It matters for a tag that is read more slowly than the period. A model that has not seen its held
values in training would take each for a late reading, and would hardly watch the tag.
"""

from dataclasses import replace

import numpy as np

from ntlstream.detection.features.kinds import MOST_STATES
from ntlstream.records import Flags, Rows

# Well above the share at which a tag counts as usually held, so that every marked tag does.
_MOSTLY = 0.3


def read_slowly(rows: Rows) -> Flags:
    """The tags that often repeat their last value, and are no actuators, which always do."""
    known = ~np.isnan(rows.values)
    many = [len(np.unique(column[~np.isnan(column)])) > MOST_STATES for column in rows.values.T]
    return np.asarray((_repeats(rows).sum(0) > _MOSTLY * known.sum(0)) & many)


def marked_as_held(rows: Rows, tags: Flags) -> Rows:
    """Wherever one of these tags repeats its last value."""
    return replace(rows, held=rows.is_held | (_repeats(rows) & tags)) if tags.any() else rows


def _repeats(rows: Rows) -> Flags:
    same = np.zeros(rows.values.shape, bool)
    same[1:] = rows.values[1:] == rows.values[:-1]
    return same
