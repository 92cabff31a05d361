"""Gives room to a state that people have called normal, but that history has hardly shown.

One short run of a standby pump does not show how the plant behaves in the next. So the tags that it
moved are judged loosely while it lasts and just after, and as sharply as ever at other times.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.detection.features.residuals import BASES
from ntlstream.detection.features.switching import LASTS
from ntlstream.detection.features.trailing import held, runs, widen
from ntlstream.detection.stored import stored
from ntlstream.records import Flags, Floats, Ints, Singles

_ENOUGH_ROWS, _ENOUGH_VISITS = 400, 3  # to learn a state, and its switches, like any other
_RARE = 0.4  # of the history, at most
_MOVED = 4.0  # a feature this far out shows that the state moves its tag
_SIZED_TO = 1.0  # the next run may well go twice as far
_UNSEEN = 4.0  # times as much room for a moved tag's other bases


@dataclass(frozen=True)
class RareStates:
    actuator: Ints = stored("rare.actuator")
    state: Floats = stored("rare.state")
    room: Singles = stored("rare.room")  # (states, bases, tags)

    @classmethod
    def none(cls, tags: int) -> Self:
        return cls(np.empty(0, np.int64), np.empty(0), np.ones((0, len(BASES), tags), np.float32))

    @classmethod
    def fit(
        cls,
        values: Floats,
        actuators: Flags,
        normal: Flags,
        vouched: Flags,
        peaks: Callable[[Flags], Singles],
    ) -> Self:
        """`peaks` gives the largest features in some rows, as (bases, tags)."""
        found = []
        for actuator in np.flatnonzero(actuators):
            column = held(values[:, actuator, None])[:, 0]
            for state in np.unique(column[vouched & ~np.isnan(column)]):
                within = (column == state) & normal
                shown = within.sum() >= _ENOUGH_ROWS and len(runs(within)) >= _ENOUGH_VISITS
                if not shown and within.sum() <= _RARE * normal.sum():
                    peak = peaks(widen(within, 1, LASTS, np.logical_or) & vouched)
                    moved = (peak > _MOVED).any(0)
                    room = np.where(moved, np.maximum(peak / _SIZED_TO, _UNSEEN), 1)
                    found.append((actuator, state, room))
        if not found:
            return cls.none(values.shape[1])
        which, states, rooms = zip(*found, strict=True)
        return cls(np.array(which, np.int64), np.array(states), np.array(rooms, np.float32))

    def lately(self, values: Floats) -> Flags:
        """(rows, states): where each holds, or just has."""
        return widen(np.isclose(values[:, self.actuator], self.state), 1, LASTS, np.logical_or)

    def during(self, values: Floats, count: int) -> Singles:
        """(count, bases, tags): by how much the features of the last rows are widened."""
        lately = self.lately(values[-count - LASTS :])[-count:]
        room = np.ones((count, *self.room.shape[1:]), np.float32)
        for each in np.flatnonzero(lately.any(0)):
            room[lately[:, each]] = np.maximum(room[lately[:, each]], self.room[each])
        return room
