"""Where a tag seldom goes, but never for long, as in a daily backwash.

The detectors learn such a state as normal, however long it lasts. So its length is watched here.
Each array is (2, tags), for the low side and the high side.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ntlstream.detection.features.kinds import Kind, Kinds
from ntlstream.detection.features.trailing import held, runs
from ntlstream.detection.stored import stored
from ntlstream.records import Flags, Floats, Ints, Rows

_RARE = 0.1  # of the time, at most
_APART = 1.5  # widths of the usual range, beyond it: noise does not get there
_FEWEST, _SHORTEST = 3, 3  # visits and their rows, for a sensor; an actuator's always count
_A_DAY = 0.5  # visits of a sensor. Rarer ones are too few to be learned as normal
_LEVEL = 0.25  # of their distance, within which a sensor's visits lie; upsets go anywhere
_UNLIKE = 4  # times the usual visit. A sensor that has stayed longer has drifted there
_OVERDUE, _AT_LEAST = 3, 8  # times the longest visit, and so many rows more
_SIDES = np.array([[-1.0], [1.0]])


@dataclass(frozen=True)
class Routines:
    edge: Floats = stored("routines.edge")  # beyond which a visit lies; NaN where there is none
    usual: Floats = stored("routines.usual")  # the ends of the tag's range otherwise
    value: Floats = stored("routines.value")  # that is typical of a visit
    longest: Floats = stored("routines.longest")  # rows
    visits: Floats = stored("routines.visits")
    newest: Ints = stored("routines.newest")  # when the last one began

    @classmethod
    def none(cls, tags: int) -> Self:
        edge, usual, value, longest, visits = np.full((5, 2, tags), np.nan)
        return cls(edge, usual, value, longest, visits, np.zeros((2, tags), np.int64))

    @classmethod
    def fit(
        cls, rows: Rows, normal: Flags, vouched: Flags, kinds: Kinds, loud: Floats, days: float
    ) -> Self:
        """A sensor beyond its `loud` values alerts anyway, for as long as it stays there."""
        own, values = cls.none(len(rows.tags)), kinds.fresh(rows)
        states = kinds.are(Kind.STATE)
        for tag in np.flatnonzero(kinds.judged & kinds.are(Kind.STATE, Kind.ANALOGUE)):
            known = values[normal & ~np.isnan(values[:, tag]), tag]
            low, high = own.usual[:, tag] = np.quantile(known, [_RARE, 1 - _RARE], method="nearest")
            finest = np.diff(np.unique(known)).min()
            margin = 0 if states[tag] else max(_APART * (high - low), 4 * finest)
            for side, (way, end) in enumerate([(-1, low), (1, high)]):
                if not (far := way * (known - end) > margin).any():
                    continue
                least, typical, most = np.quantile(known[far], [0.2, 0.5, 0.8], method="nearest")
                edge = end + way * max(margin, abs(typical - end) / 2)
                spans = runs((way * (held(values[:, tag, None])[:, 0] - edge) > 0) & normal)
                lengths = spans[:, 1] - spans[:, 0] + 1
                if states[tag]:  # a visit or two that people vouch for say nothing of the next
                    timed = len(spans) >= _FEWEST or not vouched[spans[:, 0]].any()
                else:
                    learned = way * (typical - loud[side, tag]) < 0
                    timed = (
                        learned
                        and most - least <= _LEVEL * abs(typical - end)
                        and _recur(lengths, days)
                    )
                if timed:
                    own.edge[side, tag], own.value[side, tag] = edge, typical
                    own.longest[side, tag], own.visits[side, tag] = lengths.max(), len(spans)
                    own.newest[side, tag] = rows.time[spans[-1, 0]]
        return own

    @cached_property
    def tags(self) -> Ints:
        return np.flatnonzero(~np.isnan(self.edge).all(0))

    @cached_property
    def allowed(self) -> Floats:
        return np.asarray(_OVERDUE * self.longest + _AT_LEAST)

    def within(self, values: Floats) -> Flags:
        """(rows, 2, tags)"""
        return np.asarray(_SIDES * (values[:, None] - self.edge) > 0)

    def stays(self, values: Floats, ended: Flags, before: Floats) -> Floats:
        """(rows, 2, `self.tags`): how long each visit has lasted, in rows with a reading."""
        own, edge = values.T[self.tags], self.edge[:, self.tags, None]  # time last is quickest
        inside = np.stack([own < edge[0], own > edge[1]])
        left = ~inside & ((own == own) | ended.T[self.tags])
        total = inside.cumsum(-1) + before[:, self.tags, None]
        stays: Floats = total - np.maximum.accumulate(total * left, -1)
        return stays.transpose(2, 0, 1)


def _recur(lengths: Ints, days: float) -> bool:
    lengths = lengths[lengths >= _SHORTEST]
    return bool(
        len(lengths) >= max(_FEWEST, _A_DAY * days)
        and lengths.max() <= _UNLIKE * np.median(lengths)
    )
