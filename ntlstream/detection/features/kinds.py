"""What kind of thing each tag is, judged from its normal history. Nothing else decides this."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np

from ntlstream.detection.features.trailing import lagged
from ntlstream.detection.stored import stored
from ntlstream.records import Codes, Flags, Floats, Rows

MOST_STATES = 8  # a selector switch has a few positions; a sensor has many more values
_FLICKERS = 0.25  # a coarse sensor leaves this share of its values within two rows; no pump does
_FEWEST_COUNTS = 3  # one or two steps the same way can be a setpoint that was moved
_SLIPS = 0.01  # of its steps, a totaliser may take backwards: they are rounding or corrections
_SHEER = 20  # a reset is this many times the largest increase; a tank never drains in one row
_OFTEN = 0.02  # of the rows. An increase that is rarer shows no relation to other tags
_USUALLY_HELD = 0.2  # of the rows. Such a tag is read more slowly than the period


class Kind(IntEnum):
    UNREAD = 0  # too few readings to judge
    CONSTANT = 1
    STATE = 2  # an actuator: it dwells in a few values
    ANALOGUE = 3
    TOTALISER = 4  # counts one way, so its increase is what is judged
    COUNTER = 5  # the same, but its increase is too rare or too even to be related to other tags


@dataclass(frozen=True)
class Kinds:
    kind: Codes = stored("kinds.kind")
    reset: Floats = stored(
        "kinds.reset"
    )  # the least step of a totaliser's restart, if one was seen
    usually_held: Flags = stored("kinds.usually_held")

    @classmethod
    def fit(cls, rows: Rows, normal: Flags) -> Self:
        steps = np.diff(rows.values, axis=0)[normal[1:] & normal[:-1]]
        found = [_kind(*pair) for pair in zip(rows.values[normal].T, steps.T, strict=True)]
        kind, reset = np.array(found).T
        readings = (~np.isnan(rows.values[normal])).sum(0)
        usually_held = rows.is_held[normal].sum(0) > _USUALLY_HELD * readings
        return cls(kind.astype(np.uint8), reset, usually_held)

    def are(self, *kinds: Kind) -> Flags:
        return np.asarray((sum(1 << kind for kind in kinds) >> self.kind) & 1, bool)

    @cached_property
    def analogue(self) -> Flags:
        """The tags whose signal can take any value, and so can drift."""
        return self.are(Kind.ANALOGUE, Kind.TOTALISER)

    @cached_property
    def moving(self) -> Flags:
        """The tags that the detectors judge. The others are left to the guards."""
        return self.are(Kind.STATE, Kind.ANALOGUE, Kind.TOTALISER)

    @cached_property
    def counting(self) -> Flags:
        return self.kind >= Kind.TOTALISER

    def fresh(self, rows: Rows) -> Floats:
        """Without the values that only stand in for a late reading: they would break relations."""
        if rows.held is None:
            return rows.values
        return np.where(rows.held & ~self.usually_held, np.nan, rows.values)

    def signal(self, fresh: Floats) -> Floats:
        """What is judged of each tag: the increase of one that counts, and otherwise its value."""
        if not (counting := self.counting).any():
            return fresh
        increase = fresh[:, counting] - lagged(fresh[:, counting], 1)
        increase[increase / self.reset[counting] > 1] = np.nan
        signal = fresh.copy()
        signal[:, counting] = increase
        return signal


def _kind(column: Floats, steps: Floats) -> tuple[Kind, float]:
    column, steps = column[~np.isnan(column)], steps[~np.isnan(steps)]
    if not len(column):
        return Kind.UNREAD, np.nan
    if np.ptp(column) <= 1e-14 * np.abs(column).max():  # no more than rounding error
        return Kind.CONSTANT, np.nan
    way = 1 if (steps > 0).sum() >= (steps < 0).sum() else -1
    steps = steps * way
    onward, reset = steps[steps > 0], _SHEER * steps.max(initial=0)
    slips = steps[(steps < 0) & (steps >= -reset)]
    one_way = len(slips) <= _SLIPS * len(onward) and -slips.sum() <= _SLIPS * onward.sum()
    if len(onward) < _FEWEST_COUNTS or not one_way:
        return Kind.STATE if _dwells(column) else Kind.ANALOGUE, np.nan
    # A line that a historian drew between two distant readings rises evenly, as an hour meter does.
    counts = steps[steps >= 0]
    uneven = np.ptp(counts) > 1.5 * onward.min()
    kind = Kind.TOTALISER if len(onward) >= _OFTEN * len(steps) and uneven else Kind.COUNTER
    return kind, -way * reset if (steps < -reset).any() else np.nan


def _dwells(column: Floats) -> bool:
    entered = np.flatnonzero(np.append(True, column[1:] != column[:-1]))
    visits = np.unique(column[entered], return_counts=True)[1]
    brief = np.diff(entered, append=len(column)) <= 2
    # Of more than two values, one that was seen only once or twice is a sensor's rare extreme.
    few = len(visits) == 2 or (len(visits) <= MOST_STATES and visits.min() >= 3)
    on_off = len(visits) == 2 and column.min() == 0 and column.max() == 1
    return bool(on_off or (few and brief.mean() <= _FLICKERS))
