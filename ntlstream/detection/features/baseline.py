"""Follows a plant's slow change, so that drift and the seasons do not hold an alert open.

Time is cut into blocks that count from the epoch. Within one, the baseline keeps its course and
only collects sums. At its end, each tag moves a part of the way to where it was. A tag that is in
an alert only keeps its course, until the alert settles.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from ntlstream.detection.features.residuals import BALANCE, BASES, LEVEL
from ntlstream.detection.features.trailing import zeroed
from ntlstream.detection.stored import stored
from ntlstream.records import Flags, Floats, Ints, Singles
from ntlstream.system.compiled import Singles3, Singles4, compiled
from ntlstream.times import HOUR

if TYPE_CHECKING:
    from ntlstream.detection.profile import Profile

# Holt's smoothing with a damped slope, so that a steady drift is followed with little lag.
_RATE = 0.4  # of the way in each block: a small shift is mostly followed after half a day
_SLOPE_RATE = 0.08  # about the square of that over two, which does not overshoot
# Of the slope is kept each block: while the tag is watched, and while nothing can confirm it.
_KEPT, _KEPT_UNSEEN = 0.98, 0.9
_FADING = 0.75  # a block, so that a departure is averaged over the plant's daily round
_LEAST = 0.25  # sizes; the mean of a block is off by this much by chance
_RAMP = 0.7  # of its newest value: that average of a ramp after a day
_FURTHEST = 3  # sizes; a row pulls no harder than this, so a fault's onset moves little
# A normal feature passes this in one row of twenty. One that seldom does is widened too far.
_LIVELY, _SELDOM = 2.0, 0.01
_NARROWS = 0.1  # a calm block, as a logarithm: a tenfold widening is gone after three days


def block_ticks(period: int) -> int:
    """Three hours, or enough rows to average on a slow grid."""
    return max(3 * HOUR // period, 64)


@dataclass
class Baseline:
    """Every array has the tags as its last axis."""

    offset: Floats = stored("offset")  # in the tag's own unit; taken off its signal
    slope: Floats = stored("slope")  # of the offset, for each microsecond
    since: Floats = stored("since")  # the time that the offset is for: the middle of the block
    widening: Floats = stored("widening")  # (bases, tags), from 1 up; divides its residuals
    accepted: Floats = stored("accepted")  # (2, tags): a range within which no guard objects
    allowance: Floats = stored("allowance")  # (2, tags): taken off detectors' and guards' evidence
    stay: Floats = stored("stay")  # (2, tags): rows that each routine state has lasted so far
    # Sums over the block so far.
    rows: Floats = stored("rows")
    pull: Floats = stored("pull")  # (2, tags): of the level feature, and of the balance residual
    unusual: Floats = stored("unusual")  # (bases, tags): rows beyond the usual range
    # (2, tags): for tags in an alert, a sum of their departures and its count, which both fade.
    departure: Floats = stored("departure")

    @classmethod
    def new(cls, tags: int) -> Self:
        def filled(value: float, *shape: int) -> Floats:
            return np.full((*shape, tags), value, np.float64)

        return cls(
            offset=filled(0),
            slope=filled(0),
            since=filled(0),
            widening=filled(1, len(BASES)),
            accepted=filled(np.nan, 2),
            allowance=filled(0, 2),
            stay=filled(0, 2),
            rows=filled(0),
            pull=filled(0, 2),
            unusual=filled(0, len(BASES)),
            departure=filled(0, 2),
        )

    def at(self, time: Ints) -> Floats:
        """The offsets at these ticks."""
        if not self.slope.any():
            return self.offset
        return np.asarray(self.offset + self.slope * (time[:, None] - self.since))

    def effect(self, allowed: Floats) -> bytes:
        """Equal for two baselines under which rows score alike. Stays count only when too long."""
        parts = self.offset, self.slope, self.since, self.widening, self.accepted, self.allowance
        return b"".join(each.tobytes() for each in (*parts, self.stay >= allowed))

    def observe(self, features: Singles, residuals: Singles, known: Flags) -> None:
        """Takes rows: of `Features.z`, of `Features.residuals`, and of which tags were read."""
        self.rows += known.sum(0)
        pull, unusual = _sums(features, residuals)
        self.pull += pull
        self.unusual += unusual

    def depart(self, departure: Floats) -> None:
        """Once a block. `departure` is (rows, tags), and NaN for the tags that are in no alert."""
        counts = (departure == departure).sum(0)
        self.departure = _FADING * self.departure + np.stack([zeroed(departure).sum(0), counts])
        self.departure *= counts > 0

    def move(
        self, tags: Flags, lately: Floats, middle: int, reach: Floats, lasted: int, period: int
    ) -> None:
        """To where these tags have been in an alert that has `lasted`.

        `lately` holds their newest departures, from rows around the tick `middle`.
        One that has kept on leaving, by more than its `reach`, goes to where it is now. If it is
        still leaving at that pace, it is on a ramp, and gets that slope.
        """
        newest = np.stack([zeroed(lately).sum(0), (lately == lately).sum(0)])
        now, usual = (
            sums[0] / np.maximum(sums[1], 1) for sums in (newest, newest + self.departure)
        )
        left = (
            tags & (np.abs(now - usual) > reach) & (np.abs(usual / _RAMP - now) < np.abs(now) / 4)
        )
        before, after = (
            zeroed(half).sum(0) / np.maximum((half == half).sum(0), 1)
            for half in np.array_split(lately, 2)
        )
        due = now / lasted * period * len(lately) / 2  # from one half to the other, on a ramp
        steeper = left * (np.abs(after - before - 2 * due) < 1.7 * np.abs(due)) * now / lasted
        self.offset += np.where(left, now, tags * usual) + steeper * (self.since - middle)
        self.slope += steeper

    def end_block(self, next_start: int, period: int, profile: "Profile") -> None:
        ticks, wandering = block_ticks(period), profile.residuals.wandering
        share, rows, block = self.rows / ticks, np.maximum(self.rows, 1), ticks * period
        mean, movable = (
            self.pull / rows,
            profile.kinds.analogue & profile.kinds.judged & (self.rows > 0),
        )
        # Within its usual range, a level that others explain is how the plant runs, and no drift.
        mean[LEVEL] -= np.where(wandering, 0, mean[LEVEL].clip(-2, 2))
        sizes = profile.sizes.size[0] * profile.sizes.unit
        level, balance = mean[LEVEL] * sizes[LEVEL] * self.widening[LEVEL], mean[BALANCE]
        behind = level + profile.residuals.causes(
            balance, movable & ~wandering, _LEAST * sizes[BALANCE]
        )
        behind *= share * movable * profile.scaler.unit
        self.slope = self.slope * (_KEPT_UNSEEN + (_KEPT - _KEPT_UNSEEN) * share)
        self.slope += _SLOPE_RATE * behind / block
        self.offset += _RATE * behind + self.slope * block
        self.since[:] = next_start + block / 2
        calm = self.unusual <= _SELDOM * rows
        self.widening = np.maximum(self.widening * np.exp(-_NARROWS * share * calm), 1)
        for sums in (self.rows, self.pull, self.unusual):
            sums[:] = 0


@compiled
def _sums(z: Singles4, residuals: Singles3) -> tuple[Floats, Floats]:
    """What these rows add to `Baseline.pull` and `Baseline.unusual`."""
    rows, bases, tags = residuals.shape
    pull, unusual = np.zeros((2, tags)), np.zeros(bases * tags)
    furthest = np.float32(_FURTHEST)
    for row in range(rows):
        # A whole row is scaled down, since the pattern over the tags tells which one has moved.
        most = furthest
        for tag in range(tags):
            most = max(most, abs(z[row, 0, BALANCE, tag]))
        for tag in range(tags):
            pull[LEVEL, tag] += min(max(z[row, 0, LEVEL, tag], -furthest), furthest)
            pull[BALANCE, tag] += residuals[row, BALANCE, tag] / (most / furthest)
        means = z[row, 1].reshape(-1)
        for cell in range(len(means)):
            unusual[cell] += abs(means[cell]) > _LIVELY
    return pull, unusual.reshape(bases, tags)
