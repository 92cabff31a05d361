"""Plain rules for what residuals cannot show: a frozen sensor, a new state, a counter gone wrong,
and a routine state that lasts far too long.

A guard gives evidence on the same scale as any detector, so the alert budget covers it too.
"""

from dataclasses import dataclass
from enum import IntEnum
from math import log
from typing import Self

import numpy as np

from ntlstream.detection.features.kinds import Kind, Kinds
from ntlstream.detection.features.routines import Routines
from ntlstream.detection.features.sizes import unseen_time
from ntlstream.detection.features.trailing import lagged, streak
from ntlstream.detection.profile import Signals
from ntlstream.detection.stored import Arrays, stored, to_arrays
from ntlstream.records import Flags, Floats, Rows, Singles
from ntlstream.system.compiled import Floats1, Floats2, compiled, shared

FAR = 3  # spans of a counter's range in training, beyond it
LONGEST_RUN = 256  # rows of one value that are counted
FROZEN_AT_LEAST = 8  # rows; shorter runs come by chance
_FROZEN_NATS = 5  # for each factor of e by which a run outlasts twice the longest in training
_STEPS_ROWS = 128  # in which a tag's finest step shows how coarse its readings are
_NO_ROUNDING = 64  # rows of one value, where no earlier step shows how coarse the readings are
_ROUNDED = 1e-6  # of a value that is stored with seven digits, or in 32 bits
_ROAMING = 20  # more spans for a counter, for each unit of unseen time
_SURE = 1.2  # times the log of the rows of history that never showed a thing


class Rule(IntEnum):
    """Where two hold, the first is named."""

    FAR = 0
    NEW_STATE = 1
    OVERDUE = 2
    FROZEN = 3


@dataclass(frozen=True)
class Guards:
    routines: Routines
    states: Floats = stored("states")  # (states, tags), padded with NaN
    tolerance: Floats = stored("tolerance")
    increases: Floats = stored("increases")  # (2, tags): a counter's allowed range; else NaN
    totals: Floats = stored("totals")  # the same for its value, which is open at one end
    rests: Floats = stored("rests")  # (2, tags): ends of the range where the tag may lie still
    longest_run: Floats = stored("longest_run")  # of repeats; infinite if the tag cannot freeze
    coarse: Floats = stored("coarse")  # steps this large mean rounding, under which values repeat
    certainty: float = stored("certainty")  # nats

    context = LONGEST_RUN

    @classmethod
    def fit(cls, rows: Rows, normal: Flags, kinds: Kinds, period: int) -> Self:
        values = np.where(normal[:, None] & kinds.judged, kinds.fresh(rows), np.nan)
        ends = np.stack([np.fmin.reduce(values), np.fmax.reduce(values)])
        actuators = np.flatnonzero(kinds.are(Kind.STATE))
        seen = {tag: np.unique(values[~np.isnan(values[:, tag]), tag]) for tag in actuators}
        states = np.full((max([1, *map(len, seen.values())]), len(rows.tags)), np.nan)
        states[0] = np.where(kinds.are(Kind.CONSTANT), ends[0], np.nan)
        for tag, found in seen.items():
            states[: len(found), tag] = found
        # A state may come back from a file of 32-bit floats.
        tolerance = np.minimum(np.fmax.reduce(np.abs(ends)) * 2**-22, 1e-3)
        tolerance += 4 * (ends[1] - ends[0]) * kinds.are(Kind.CONSTANT)

        run = streak(values == lagged(values, 1))
        rests = np.where([((values == end) & (run >= 2)).any(0) for end in ends], ends, np.nan)
        # A historian draws straight lines between the readings that it keeps. Some are level.
        bends = np.abs(values - 2 * lagged(values, 1) + lagged(values, 2))
        run = np.where(
            kinds.counting, run, np.maximum(run, streak(bends <= _ROUNDED * np.abs(values)))
        )
        run[(values == rests[0]) | (values == rests[1])] = 0
        steps = [step[step > 0] for step in np.abs(np.diff(values, axis=0)).T]
        coarse = [max(np.median(each) / 4, 1.5 * each.min()) if len(each) else 0 for each in steps]
        may_stop = kinds.counting & (run.max(0) > 0)
        can_freeze = (kinds.kind >= Kind.ANALOGUE) & ~may_stop & kinds.judged
        spans = FAR + _ROAMING * unseen_time(int(normal.sum()) * period)
        return cls(
            Routines.none(len(rows.tags)),
            states,
            tolerance,
            *_counters(values, ends, kinds, spans),
            rests,
            np.where(can_freeze, run.max(0), np.inf),
            np.array(coarse, np.float64),
            _SURE * log(normal.sum()),
        )

    def evidence(self, signals: Signals) -> Singles:
        return np.asarray(self.by_rule(signals).max(0))

    def by_rule(self, signals: Signals) -> Singles:
        """(rules, count, tags)"""
        count = signals.count
        values = signals.fresh[-count:]
        evidence = np.zeros((len(Rule), *values.shape), np.float32)
        frozen = _frozen(signals.fresh, count, self.rests, self.longest_run, self.coarse)
        np.minimum(frozen, self.certainty, out=evidence[Rule.FROZEN])
        (actuators,) = (~np.isnan(self.states[0])).nonzero()
        apart = np.fmin.reduce(np.abs(values[:, actuators] - self.states[:, None, actuators]))
        evidence[Rule.NEW_STATE][:, actuators] = self.certainty * (
            apart > self.tolerance[actuators]
        )
        if not np.isnan(self.totals).all():
            far = beyond(signals.signal[-count:], self.increases) | beyond(values, self.totals)
            evidence[Rule.FAR] = self.certainty * far
        if (overdue := signals.baseline.stay >= self.routines.allowed).any():
            within = self.routines.within(values - signals.baseline.offset)
            evidence[Rule.OVERDUE] = self.certainty * (within & overdue).any(1)
        low, high = signals.baseline.accepted
        if not np.isnan(low).all():
            evidence *= ~((low <= values) & (values <= high))
        return evidence

    def arrays(self) -> Arrays:
        return to_arrays(self)


@shared
def _repeats(values: Floats) -> int:
    """Of the newest value, which is the first. Rows with no reading neither end nor add to them."""
    run = newer = 0
    for back in range(1, len(values)):
        if values[back] == values[0] and newer < LONGEST_RUN - 8:
            run, newer = run + 1, back
        elif values[back] == values[back]:
            break
    return run


@shared
def _finest_step(values: Floats) -> float:
    """From reading to reading, in the newest rows, which come first."""
    finest, newer = np.inf, 0
    for back in range(1, len(values)):
        if values[back] == values[back] and newer < _STEPS_ROWS:
            step, newer = abs(values[newer] - values[back]), back
            finest = min(finest, step) if step else finest
    return finest


@compiled
def _frozen(
    fresh: Floats2, count: int, rests: Floats2, longest_run: Floats1, coarse: Floats1
) -> Singles:
    """(count, tags): nats for each factor by which a run of one value is too long."""
    nats, first = np.zeros((count, len(coarse)), np.float32), len(fresh) - count
    for row in range(max(first, 1), len(fresh)):
        for tag in range(len(coarse)):
            value, last, too_long = fresh[row, tag], fresh[row - 1, tag], 2 * longest_run[tag] + 2
            if value > last or value < last or value != value or too_long > LONGEST_RUN:
                continue
            if value == rests[0, tag] or value == rests[1, tag]:
                continue
            lately = fresh[max(row - LONGEST_RUN, 0) : row + 1, tag][::-1]
            run = _repeats(lately)
            if run > too_long and run >= FROZEN_AT_LEAST:
                finest = _finest_step(lately)
                if finest <= coarse[tag] or (finest == np.inf and run >= _NO_ROUNDING):
                    nats[row - first, tag] = _FROZEN_NATS * np.log(run / too_long)
    return nats


def beyond(values: Floats, limits: Floats) -> Flags:
    return np.asarray((values < limits[0]) | (values > limits[1]))


def _counters(values: Floats, ends: Floats, kinds: Kinds, spans: float) -> tuple[Floats, Floats]:
    """A tag that only rose in a short history may be a sensor after all, so a fall is watched too.

    Half way to zero is far however much it may roam, since that is what a dead transmitter reads.
    """
    signal = kinds.signal(values)
    largest = np.fmax.reduce(np.abs(signal))
    increases = np.where(
        kinds.are(Kind.COUNTER), [-(1 + spans) * largest, (1 + spans) * largest], np.nan
    )
    way = np.sign(np.nansum(signal, 0))
    start, margin = np.where(way > 0, *ends), spans * (ends[1] - ends[0])
    margin = np.where(start * way > 0, np.minimum(margin, np.abs(start) / 2), margin)
    bound = np.where(kinds.counting & np.isnan(kinds.reset), start - way * margin, np.nan)
    return increases, np.where([way > 0, way < 0], bound, np.nan)
