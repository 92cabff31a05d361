"""Judges one partition's stamps, and keeps its watermark: the time before which it is complete.

1. A stamp more than `lateness` behind the newest accepted one is late. It counts from the
   watermark on, if at all.
2. A stamp more than `leap` ahead is held as unconfirmed, since it may be a real gap or a wrong
   clock. It is accepted once three different stamps are held that span some time, and rejected as
   soon as a stamp arrives that it would make late. If it agrees with the wall clock, it is from a
   sender that is also resending a backlog: it is then kept for its row, and moves no watermark.
3. A partition's first stamps are held likewise, until there are three. Its time starts at the
   earliest, unless that is over a year before the middle one (a device that boots in 1970).

Before all that, `ClockGuard` sets aside live stamps that jump ahead of the wall clock.
"""

from dataclasses import dataclass, replace

import msgspec
import numpy as np

from ntlstream.config.schema import Config
from ntlstream.records import Flags, Ints
from ntlstream.stream.cells import NEVER, Cells, run_starts
from ntlstream.times import DAY, MINUTE

CONFIRMING_STAMPS = 3
MOST_WAITING_STAMPS = 1_000  # so many confirm a leap, however little time they span
STRAY = 365 * DAY  # a stamp this long before the others is from a clock that was never set
MAX_UNCONFIRMED = 100_000  # readings; only a clock that is stuck on one stamp gets near it
LONGEST_BACKLOG = 30 * DAY  # beyond this, a stamp of today is a stray in an old recording

_ON_TIME, _LATE, _FUTURE, _UNCONFIRMED = range(4)


@dataclass(frozen=True)
class Margins:
    period: int
    lateness: int
    leap: int  # a longer step forward needs confirming
    confirming: int  # by stamps that span this much
    skew: int  # stamps this near the wall clock agree with it
    lag: int  # rows go on waiting for a sender that is steadily this far behind
    early: int  # a stamp up to this far ahead of the wall clock is kept for its row
    clock_set: int  # all stamps were ahead for so long: this machine's clock is wrong

    @classmethod
    def of(cls, config: Config) -> "Margins":
        period, lateness = config.period, config.source.lateness if config.source else 0
        # A false leap no longer than the age limit leaves no tag without a value.
        age = min(config.age_limit(tag) for tag in config.chosen_tags or ["", *config.named_tags])
        return cls(
            period,
            lateness,
            leap=lateness + min(max(age, 5 * period), 100 * period),
            confirming=min(lateness, MINUTE) + 5 * period,
            skew=lateness + MINUTE + period,
            lag=lateness + max(5 * MINUTE, 10 * period),
            early=lateness + 6 * MINUTE + period,
            clock_set=max(10 * MINUTE, 10 * period),
        )


class ClockGuard(msgspec.Struct):
    """Stamps may lead the wall clock by as much as they have been doing, but not jump further.

    While a punctual sender vouches for the wall clock, they may not lead it at all.
    """

    newest: int = NEVER  # of the stamps that it has passed
    lead: int = 0  # of that stamp over the wall clock
    refusing_since: int | None = None

    def ahead(self, stamps: Ints, now: int, margins: Margins, vouched: bool) -> Flags | None:
        """The stamps that are not believed, or None if there are none."""
        skew = margins.skew
        if vouched:
            self.newest, self.lead = min(self.newest, now + skew), min(self.lead, skew)
            self.refusing_since = self.refusing_since and now
        if (newest := int(stamps.max(initial=NEVER))) <= now + skew:
            self._let_pass(newest, now)
            return None
        starts = run_starts(stamps)
        refused = np.zeros(len(starts), bool)
        for place, stamp in enumerate(stamps[starts].tolist()):
            since = now if self.refusing_since is None else self.refusing_since
            expected = max(self.newest, now + max(self.lead, 0))
            usual = self.newest == NEVER or stamp <= expected + skew
            if stamp <= now + skew or (not vouched and (usual or now - since >= margins.clock_set)):
                self._let_pass(stamp, now)
            else:
                refused[place], self.refusing_since = True, since
        return refused.repeat(np.diff(starts, append=len(stamps))) if refused.any() else None

    def _let_pass(self, stamp: int, now: int) -> None:
        if stamp > self.newest:
            self.newest, self.lead, self.refusing_since = stamp, stamp - now, None


class PartitionClock:
    def __init__(self, partition: str, margins: Margins) -> None:
        self.partition = partition
        self.newest = NEVER
        self.idle = False
        self.unconfirmed = Cells.empty()
        self._margins = margins

    @property
    def watermark(self) -> int:
        """A reading before this instant is late."""
        return self.newest - self._margins.lateness

    def admit(self, cells: Cells, now: int | None, patient: bool = True) -> tuple[Cells, Cells]:
        """The accepted readings, including any held ones that these confirm; and the rejected.

        A late one has the watermark as its time. Unless `patient`, any three stamps confirm a leap.
        """
        cells = Cells.concat([self.unconfirmed, cells])
        if not len(cells):
            return cells, cells
        starts = run_starts(cells.time)
        stamps, span = cells.time[starts], self._margins.confirming * patient
        if self.newest == NEVER:
            self._start(stamps, now, span)
        self.unconfirmed = Cells.empty()
        if len(stamps) == 1 and (
            self.watermark <= (stamp := int(stamps[0])) <= self.newest + self._margins.leap
        ):
            self.newest = max(self.newest, stamp)  # the usual case when live: one stamp, on time
            return cells, Cells.empty()
        verdicts, marks = self._judge(stamps, span)
        if not verdicts.any():
            return cells, Cells.empty()
        if now is not None:
            current = (stamps >= now - self._margins.lag) & (stamps <= now + self._margins.skew)
            current &= stamps < marks + LONGEST_BACKLOG
            verdicts[current & (verdicts == _FUTURE)] = _ON_TIME
        verdicts, marks = np.repeat([verdicts, marks], np.diff(starts, append=len(cells)), axis=1)
        verdicts[np.flatnonzero(verdicts == _UNCONFIRMED)[MAX_UNCONFIRMED:]] = _FUTURE
        self.unconfirmed = cells[verdicts == _UNCONFIRMED]
        accepted = replace(cells, time=np.where(verdicts == _LATE, marks, cells.time))
        return accepted[(verdicts == _ON_TIME) | (verdicts == _LATE)], cells[verdicts == _FUTURE]

    def confirm(self, until: int, plant_time: int) -> Cells:
        """Accepts the unconfirmed readings up to `until`, when no more come to confirm them."""
        settled = self.unconfirmed.time <= until
        cells, self.unconfirmed = self.unconfirmed[settled], self.unconfirmed[~settled]
        stray = (cells.time < plant_time - STRAY - self._margins.leap) & (self.newest == NEVER)
        self.newest = int(cells.time[~stray].max(initial=self.newest))
        return replace(cells, time=np.where(stray, plant_time, cells.time))

    def _start(self, stamps: Ints, now: int | None, span: int) -> None:
        """First stamps that are all ahead of the wall clock must span some time, as a leap must."""
        first: set[int] = set()
        for stamp in stamps:
            first.add(int(stamp))
            if len(first) < CONFIRMING_STAMPS:
                continue
            earliest, second, *_, latest = sorted(first)
            ahead = now is not None and earliest > now + self._margins.skew
            if not ahead or latest - earliest >= span or len(first) >= MOST_WAITING_STAMPS:
                unset = earliest < second - STRAY - self._margins.leap
                self.newest = second if unset else earliest
                return

    def _judge(self, stamps: Ints, span: int) -> tuple[Ints, Ints]:
        """Each stamp's verdict, and the watermark when it arrived."""
        if self.newest == NEVER:
            return np.full(len(stamps), _UNCONFIRMED), np.full(len(stamps), NEVER)
        newest = np.maximum.accumulate(np.concatenate([[self.newest], stamps]))
        if (stamps - newest[:-1]).max() > self._margins.leap:
            return self._judge_one_by_one(stamps.tolist(), span)
        self.newest = int(newest[-1])
        marks = newest[:-1] - self._margins.lateness
        return np.where(stamps < marks, _LATE, _ON_TIME), marks

    def _judge_one_by_one(self, stamps: list[int], span: int) -> tuple[Ints, Ints]:
        verdicts, marks = np.full(len(stamps), _ON_TIME), np.full(len(stamps), NEVER)
        lateness, leap = self._margins.lateness, self._margins.leap
        waiting: dict[int, list[int]] = {}  # each unconfirmed stamp's places, in order of arrival
        for place, stamp in enumerate(stamps):
            marks[place] = self.watermark
            if stamp <= self.newest:
                if stamp < self.watermark:
                    verdicts[place] = _LATE
                continue
            for refuted in [at for at in waiting if stamp < at - lateness]:
                verdicts[waiting.pop(refuted)] = _FUTURE
            waiting.setdefault(stamp, []).append(place)
            while waiting and (
                (earliest := min(waiting)) <= self.newest + leap
                or (len(waiting) >= CONFIRMING_STAMPS and sorted(waiting)[-2] - earliest >= span)
                or len(waiting) >= (MOST_WAITING_STAMPS if span else CONFIRMING_STAMPS)
            ):
                self.newest = earliest
                del waiting[earliest]
        for places in waiting.values():
            verdicts[places] = _UNCONFIRMED
        return verdicts, marks
