"""Allows for the transient that follows when an actuator switches, such as a pump's start.

A transient breaks the plant's relations as badly as a fault. Wider sizes would make its tags deaf
at all times, so they are widened only after such a switch, and only as far as most switches need.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.detection.features.trailing import lagged, streak
from ntlstream.detection.stored import stored
from ntlstream.records import Flags, Floats, Ints, Singles

LASTS = 64  # rows: twice the longest mean that a transient lingers in
_FEWEST, _MOST = 3, 200  # switches of a kind: enough to leave one fault out, and enough in any case
_TYPICAL = 0.75  # the share of switches that are covered
_STANDS_OUT = 5.0  # noise does not reach this time after time
_ECHO = 3.5  # enough for the other tags of a switch where one stands out
_SIZED_TO = 2.5  # just within a feature's usual range


@dataclass(frozen=True)
class Switching:
    """Holds only the kinds of switch that have a transient. A kind is an actuator and a way."""

    actuator: Ints = stored("switching.actuator")
    way: Ints = stored("switching.way")  # 1 for up, -1 for down
    widening: Singles = stored("switching.widening")  # (kinds, rows since the switch, tags)

    @classmethod
    def none(cls, tags: int) -> Self:
        return cls(
            np.empty(0, np.int64), np.empty(0, np.int64), np.ones((0, LASTS + 1, tags), np.float32)
        )

    @classmethod
    def fit(cls, values: Floats, actuators: Flags, loudest: Singles, counted: Flags) -> Self:
        """`loudest` is (rows, tags): each tag's largest feature."""
        kinds, tables, ways = [], [], np.sign(values - lagged(values, 1))
        for actuator in np.flatnonzero(actuators):
            for way in (1, -1):
                at = np.flatnonzero(((ways[:, actuator] == way) & counted)[:-LASTS])[-_MOST:]
                if len(at) < _FEWEST:
                    continue
                after = loudest[at[:, None] + np.arange(LASTS)]
                # Row by row, so that other events, which come at any time, do not add up.
                typical = np.quantile(after, _TYPICAL, axis=0, method="lower")
                to_come = np.maximum.accumulate(typical[::-1])[::-1]
                if (to_come > _STANDS_OUT).any():
                    table = np.maximum(to_come / _SIZED_TO, 1) ** (to_come[0] > _ECHO)
                    kinds.append((actuator, way))
                    tables.append(np.vstack([table, np.ones_like(table[0])]))
        if not kinds:
            return cls.none(values.shape[1])
        which, how = np.array(kinds, np.int64).T
        return cls(which, how, np.array(tables, np.float32))

    def after(self, values: Floats, count: int) -> Singles:
        """(count, tags): by how much each tag's features are widened in the last rows."""
        own = values[-count - LASTS :, self.actuator]
        switched = (own - lagged(own, 1)) * self.way > 0
        since = np.where(switched.cumsum(0) > 0, np.minimum(streak(~switched), LASTS), LASTS)
        widening = np.ones((count, values.shape[1]), np.float32)
        for kind in np.flatnonzero((since[-count:] < LASTS).any(0)):
            np.maximum(widening, self.widening[kind, since[-count:, kind]], out=widening)
        return widening
