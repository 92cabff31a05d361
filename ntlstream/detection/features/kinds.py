"""What kind of thing each tag is: as the settings say, or else judged from its normal history."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from math import tau
from typing import Self

import numpy as np

from ntlstream.config.calculated import angle_parts
from ntlstream.config.plant import TagSettings
from ntlstream.config.schema import Config
from ntlstream.detection.features.trailing import lagged
from ntlstream.detection.stored import stored
from ntlstream.errors import UserError
from ntlstream.records import Codes, Flags, Floats, Rows

MOST_STATES = 8  # a selector switch has a few positions; a sensor has many more values
_MOST_DECLARED = 64  # states of a tag that the settings call one, such as a sequence's step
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
    reset: Floats = stored("kinds.reset")  # the least step of a totaliser's restart, if seen
    usually_held: Flags = stored("kinds.usually_held")
    judged: Flags = stored("kinds.judged")  # the others are inputs, which only explain these
    turn: Floats = stored("kinds.turn")  # a whole one, of an angle; 0 for any other tag
    bearing: Floats = stored("kinds.bearing")  # an angle is taken within half a turn of this

    @classmethod
    def fit(cls, rows: Rows, normal: Flags, config: Config) -> Self:
        by_tag, pairs = np.ascontiguousarray(rows.values.T), normal[1:] & normal[:-1]
        values, steps = (each[normal] for each in by_tag), (np.diff(each)[pairs] for each in by_tag)
        described, parts = [config.tag(tag) for tag in rows.tags], angle_parts(config)
        columns = zip(rows.tags, described, values, steps, strict=True)
        kind, reset, bearing = np.array([_described(*each) for each in columns]).T
        judged = [config.tag(parts.get(tag, tag)).role != "input" for tag in rows.tags]
        turn = [own.turn * (own.kind == "angle") for own in described]
        readings = (~np.isnan(by_tag) & normal).sum(1)
        usually_held = rows.is_held[normal].sum(0) > _USUALLY_HELD * readings
        return cls(
            kind.astype(np.uint8), reset, usually_held, np.array(judged), np.array(turn), bearing
        )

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
    def watched(self) -> Flags:
        """The moving tags that can raise an alert."""
        return self.moving & self.judged

    @cached_property
    def counting(self) -> Flags:
        return self.kind >= Kind.TOTALISER

    def fresh(self, rows: Rows) -> Floats:
        """Without what is stopped or stands in for a late reading: it would break relations."""
        values = rows.values
        if rows.held is not None:
            values = np.where(rows.held & ~self.usually_held, np.nan, values)
        if rows.stopped is not None:
            values = np.where(rows.stopped, np.nan, values)
        return near(values, self.bearing, self.turn) if self._has_angles else values

    @cached_property
    def _has_angles(self) -> bool:
        return bool(self.turn.any())

    def signal(self, fresh: Floats) -> Floats:
        """What is judged of each tag: the increase of one that counts, and otherwise its value."""
        if not (counting := self.counting).any():
            return fresh
        increase = fresh[:, counting] - lagged(fresh[:, counting], 1)
        increase[increase / self.reset[counting] > 1] = np.nan
        signal = fresh.copy()
        signal[:, counting] = near(increase, 0, self.turn[counting])
        return signal


def near(values: Floats, bearing: Floats | float, turn: Floats | float) -> Floats:
    """Angles, within half a turn of the bearing. A value whose turn is 0 stays as it is."""
    return np.asarray(values - turn * np.round((values - bearing) / np.where(turn, turn, np.inf)))


def _described(
    tag: str, own: TagSettings, column: Floats, steps: Floats
) -> tuple[Kind, float, float]:
    """Its kind, its reset and its bearing."""
    column, steps = column[~np.isnan(column)], steps[~np.isnan(steps)]
    kind, reset = _kind(column, steps, own.kind == "totaliser")
    if own.kind == "angle" and own.role == "input":  # its sine and cosine stand in for it
        return Kind.UNREAD, np.nan, 0
    if own.kind == "angle" and kind != Kind.UNREAD:
        mean = np.angle(np.exp(1j * column * (tau / own.turn)).sum()) * (own.turn / tau)
        bearing = float(near(mean, column[0], own.turn))
        if np.ptp(np.quantile(near(column, bearing, own.turn), [0.01, 0.99])) > own.turn / 2:
            return Kind.TOTALISER, np.inf, bearing  # it points anywhere, so its turning is judged
        return kind if kind == Kind.CONSTANT else Kind.ANALOGUE, np.nan, bearing
    if own.kind in (None, "totaliser") or kind in (Kind.UNREAD, Kind.CONSTANT):
        return kind, reset, 0
    if own.kind == "state" and (count := len(np.unique(column))) > _MOST_DECLARED:
        raise UserError(
            f"tags.{tag}.kind is state, but it takes {count:,} values, and a state at most "
            f"{_MOST_DECLARED}. Set it to analogue."
        )
    return Kind.STATE if own.kind == "state" else Kind.ANALOGUE, np.nan, 0


def _kind(column: Floats, steps: Floats, counts_for_sure: bool) -> tuple[Kind, float]:
    if not len(column):
        return Kind.UNREAD, np.nan
    if np.ptp(column) <= 1e-14 * np.abs(column).max():  # no more than rounding error
        return Kind.CONSTANT, np.nan
    way = 1 if (steps > 0).sum() >= (steps < 0).sum() else -1
    steps = steps * way
    onward, reset = steps[steps > 0], (1 if counts_for_sure else _SHEER) * steps.max(initial=0)
    slips = steps[(steps < 0) & (steps >= -reset)]
    one_way = len(slips) <= _SLIPS * len(onward) and -slips.sum() <= _SLIPS * onward.sum()
    if not (len(onward) if counts_for_sure else len(onward) >= _FEWEST_COUNTS and one_way):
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
