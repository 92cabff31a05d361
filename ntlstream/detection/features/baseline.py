"""Follows a plant's slow change, so that drift and the seasons do not hold an alert open.

Time is cut into blocks that count from the epoch. Within one, the baseline stands still and only
collects sums. At its end, each tag moves a part of the way to where it was. A tag that is in an
alert does not move at all, until the alert settles.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.detection.features.residuals import BALANCE, BASES, LEVEL
from ntlstream.detection.features.sizes import USUAL
from ntlstream.detection.stored import stored
from ntlstream.records import Flags, Floats, Singles
from ntlstream.times import HOUR

_RATE = 0.25  # of the way in each block: a shift is mostly followed after half a day
_FURTHEST = 3  # sizes; a row pulls no harder than this, so a fault's onset moves little
_BEYOND_USUAL = 0.02  # of the rows: twice what training allows. With fewer, a tag has calmed down
_NARROWS = 0.1  # a calm block, as a logarithm: a tenfold widening is gone after three days


def block_ticks(period: int) -> int:
    """Three hours, or enough rows to average on a slow grid."""
    return max(3 * HOUR // period, 64)


@dataclass
class Baseline:
    """Every array has the tags as its last axis."""

    offset: Floats = stored("offset")  # in the tag's own unit; taken off its signal
    widening: Floats = stored("widening")  # (bases, tags), from 1 up; divides its residuals
    accepted: Floats = stored("accepted")  # (2, tags): a range within which no guard objects
    allowance: Floats = stored("allowance")  # (2, tags): taken off detectors' and guards' evidence
    # Sums over the block so far.
    rows: Floats = stored("rows")
    pull: Floats = stored("pull")  # (2, tags): of the level and the balance residual
    unusual: Floats = stored("unusual")  # (bases, tags): rows beyond the usual range
    # (2, tags): for tags in an alert, a sum of their departures and its count, which both fade.
    departure: Floats = stored("departure")

    @classmethod
    def new(cls, tags: int) -> Self:
        def filled(value: float, *shape: int) -> Floats:
            return np.full((*shape, tags), value, np.float64)

        return cls(
            offset=filled(0),
            widening=filled(1, len(BASES)),
            accepted=filled(np.nan, 2),
            allowance=filled(0, 2),
            rows=filled(0),
            pull=filled(0, 2),
            unusual=filled(0, len(BASES)),
            departure=filled(0, 2),
        )

    def observe(self, features: Singles, known: Flags) -> None:
        """`features` are (rows, lengths, bases, tags), and `known` (rows, tags)."""
        self.rows += known.sum(0)
        pulls = features[:, 0, LEVEL : BALANCE + 1].clip(-_FURTHEST, _FURTHEST)
        self.pull += pulls.sum(0, np.float64)
        self.unusual += (np.abs(features[:, 1]) > USUAL).sum(0)

    def end_block(self, ticks: int, sizes: Floats, wandering: Flags) -> None:
        """`sizes` is (2, tags): that of a level and of a balance residual, in the tag's unit."""
        share, rows = self.rows / ticks, np.maximum(self.rows, 1)
        mean = self.pull / rows
        # Within its usual range, a level that others explain is how the plant runs, and no drift.
        mean[LEVEL] -= np.where(wandering, 0, mean[LEVEL].clip(-2, 2))
        mean[BALANCE, wandering] = 0
        self.offset += _RATE * share * (mean * sizes * self.widening[: BALANCE + 1]).sum(0)
        calm = self.unusual <= _BEYOND_USUAL * rows
        self.widening = np.maximum(self.widening * np.exp(-_NARROWS * share * calm), 1)
        self.departure *= 1 - _RATE
        for sums in (self.rows, self.pull, self.unusual):
            sums[:] = 0
