"""When the plant and its areas are stopped, and what their stops are usually like.

A stop lasts while `running.when` is false, and for `grace` after that. If the condition cannot be
told, the plant counts as running: a lost reading must not switch the monitor off.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

import numpy as np

from ntlstream.config.calculated import derived_tags
from ntlstream.config.formula import Formula
from ntlstream.config.schema import Config
from ntlstream.detection.stored import stored
from ntlstream.records import FOREVER, Flags, Floats, Ints, Rows
from ntlstream.times import DAY, HOUR, MINUTE, SECOND

NEVER = -FOREVER, -FOREVER
_SHOWN_IN = 3 * DAY  # a history this long with hardly a stop is of a plant that does not stop
_OVERLONG = 2  # times the longest stop, and an hour more
_KEPT = 64  # stops of each area: two months of nights
_FEWEST = 3  # stops that show a timetable
_NEAR = HOUR  # either way, in the time of day
_REGULAR = 0.8  # of the stops lie near another; the rest may have been trips
_TIMETABLE = 1 / 3  # of the day, at most, lies near a stop. With more, it may stop at any time


@dataclass(frozen=True)
class Halts:
    """One area's stops in some rows."""

    # For each row, the newest tick at which its condition was false, and at which it was true.
    halted: Ints
    ran: Ints
    stopped: Flags  # the condition is false, or was within the grace
    down: Flags  # it was false when it was last known
    begins: Flags  # where it is first known to be false, having been true

    @classmethod
    def of(cls, rows: Rows, config: Config, area: str, before: Sequence[int] = NEVER) -> Self:
        """`before` holds those two ticks for the row before the first."""
        run = config.runs[area]
        running = holds(run.when, rows)
        halted, ran = (
            np.maximum.accumulate(np.append(earlier, np.where(now, rows.time, -FOREVER)))
            for earlier, now in zip(before, (running == 0, np.abs(running) > 0), strict=True)
        )
        begins = (running == 0) & (ran > halted)[:-1]
        halted, ran = halted[1:], ran[1:]
        return cls(halted, ran, rows.time <= halted + run.grace, halted > ran, begins)


def holds(condition: Formula, rows: Rows) -> Floats:
    columns = rows.with_tags(condition.tags).values.T
    return condition(dict(zip(condition.tags, columns, strict=True)))


def with_stops(rows: Rows, config: Config, halts: Mapping[str, Halts] | None = None) -> Rows:
    """Marks the values of whatever is stopped, besides those that are marked already."""
    if not config.runs or not len(rows):
        return rows
    halts = halts or {area: Halts.of(rows, config, area) for area in config.runs}
    stopped, derived = rows.is_stopped.copy(), derived_tags(config)
    for area, own in halts.items():
        within = [
            not area or any(config.tag(each).area == area for each in (tag, *derived.get(tag, ())))
            for tag in rows.tags
        ]
        stopped |= own.stopped[:, None] & within
    return replace(rows, stopped=stopped if stopped.any() else None)


def while_running(rows: Rows) -> Rows:
    if rows.stopped is None:
        return rows
    return replace(rows, values=np.where(rows.stopped, np.nan, rows.values))


@dataclass(frozen=True)
class Stops:
    """What history shows of stops. Each model adds to the last one's, as a sample misses many."""

    begun: dict[str, list[int]] = stored("begun", {})  # by area
    longest: dict[str, int] = stored("longest", {})  # by area
    # The areas where a stop is a trip, until history shows enough that were not.
    unbroken: list[str] = stored("unbroken", [])
    ranges: dict[str, list[float]] = stored("ranges", {})  # by tag: its lowest and highest in them

    def extended(self, rows: Rows, config: Config, trusted: Flags, faults: Flags) -> Self:
        """`rows` are marked by `with_stops`."""
        begun, doubted = {}, set(rows.time[~trusted].tolist())
        longest, unbroken = dict(self.longest), set(self.unbroken)
        usual = trusted.copy()
        for area in config.runs:
            own = Halts.of(rows, config, area)
            ticks = rows.time[own.begins & (rows.time - own.ran == config.period)].tolist()
            begun[area] = sorted({*self.begun.get(area, []), *ticks} - doubted)[-_KEPT:]
            # In a sample a stop may seem longer than it was, which only delays an alert.
            if len(lasted := (rows.time - own.ran)[own.down & trusted & (own.ran > -FOREVER)]):
                longest[area] = max(longest.get(area, 0), int(lasted.max()))
            # The grace after a trip shows nothing of what a stop is like.
            usual &= trusted[rows.time.searchsorted(own.halted)] | ~own.stopped
            if (own.begins & faults).any() or np.ptp(rows.time) + config.period >= _SHOWN_IN:
                unbroken.add(area)
        ranges, seen = dict(self.ranges), rows.is_stopped & usual[:, None]
        for column in np.flatnonzero(seen.any(0)):
            values, tag = rows.values[seen[:, column], column], rows.tags[column]
            if len(values := np.append(values[~np.isnan(values)], ranges.get(tag, []))):
                ranges[tag] = [float(values.min()), float(values.max())]
        return type(self)(begun, longest, sorted(unbroken), ranges)

    def limits(self, limits: Floats, tags: tuple[str, ...]) -> Floats:
        """Those that hold while stopped: all that earlier stops have kept to.

        With none to go by, the high ones hold, since flows and pressures fall to nothing.
        """
        seen = np.array([self.ranges.get(tag, (-np.inf, -np.inf)) for tag in tags]).T
        return np.where([seen[0] < limits[0], seen[1] > limits[1]], np.nan, limits)

    def timetable(self, area: str, config: Config) -> Ints | None:
        """The times of day near which the area stops, which may be none. None if at any time."""
        usual = np.array([_time_of_day(each, config) for each in self.begun.get(area, [])], int)
        if len(usual) < _FEWEST:
            return usual if area in self.unbroken else None

        def near(times: Ints) -> Ints:
            apart = np.abs((times[:, None] - usual + DAY // 2) % DAY - DAY // 2)
            return np.asarray((apart <= _NEAR + config.period).sum(1))

        regular = (near(usual) > 1).mean() >= _REGULAR
        narrow = (near(np.arange(0, DAY, 10 * MINUTE)) > 0).mean() <= _TIMETABLE
        return usual if regular and narrow else None

    def is_untimely(self, area: str, ran: int, halted: int, config: Config) -> bool:
        """Of a stop that came between these two ticks."""
        if (usual := self.timetable(area, config)) is None:
            return False
        reach = _NEAR + config.period
        later = (usual - _time_of_day(ran, config) + reach) % DAY
        return not (later <= halted - ran + 2 * reach).any()

    def allowed(self, area: str) -> int:
        """How long a stop may last."""
        return _OVERLONG * self.longest[area] + HOUR if area in self.longest else FOREVER


def _time_of_day(tick: int, config: Config) -> int:
    local = datetime.fromtimestamp(tick // SECOND, config.zone)
    return local.hour * HOUR + local.minute * MINUTE
