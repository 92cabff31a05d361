"""How much history training needs and takes. Nothing here loads torch."""

import numpy as np

from ntlstream.records import Flags, Rows

MIN_ROWS = 400
MAX_TAGS = 1_000
_MAX_CELLS = 12_000_000
_BLOCKS = 48


def max_rows(tags: int) -> int:
    return min(_MAX_CELLS // max(tags, 1), 500_000)


def chosen(rows: int, tags: int) -> Flags:
    """Of too long a history, equal blocks from all over it, the newest rows among them."""
    if rows <= max_rows(tags):
        return np.ones(rows, bool)
    keep, size = np.zeros(rows, bool), max_rows(tags) // _BLOCKS
    # Golden-ratio offsets, so that the blocks do not all fall at one time of day.
    stride = rows // _BLOCKS
    for block in range(_BLOCKS):
        end = rows - block * stride - int(block * 0.618034 % 1 * (stride - size))
        keep[end - size : end] = True
    return keep


def sampled(rows: Rows) -> Rows:
    return parted(rows, chosen(*rows.values.shape))


def parted(rows: Rows, keep: Flags) -> Rows:
    """The kept rows. The first of each later block is emptied, so no step spans a cut."""
    if keep.all():
        return rows
    part = rows[keep]
    part.values[1:][np.diff(np.flatnonzero(keep)) > 1] = np.nan
    return part
