"""A tag's trend, drawn in text."""

import numpy as np

from ntlstream.records import Flags, Floats, Ints
from ntlstream.wording import numbers

_BARS = "▁▂▃▄▅▆▇█"
_WIDTH = 56


def trend(time: Ints, values: Floats, marked: Flags, period: int) -> list[str]:
    """A line of bars and a line that points at the marked rows; nothing if there is no value.

    Each column shows its value furthest from the median, so that a spike is never lost.
    """
    if np.isnan(values).all():
        return []
    ticks = int(time[-1] - time[0]) // period + 1
    width = min(ticks, _WIDTH)
    column = (time - time[0]) // period * width // ticks
    low, usual, high = np.nanquantile(values, [0, 0.5, 1])
    bars = ""
    for index in range(width):
        seen = values[(column == index) & ~np.isnan(values)]
        if len(seen):
            height = (seen[np.abs(seen - usual).argmax()] - low) / ((high - low) or 1)
            bars += _BARS[round(height * (len(_BARS) - 1))]
        else:
            bars += " "
    marks = "".join(np.where(np.isin(np.arange(width), column[marked]), "^", " "))
    return [f"{bars}  {' to '.join(numbers(low, high))}", marks]
