"""When the plant and its areas are stopped, and what their stops are usually like.

A stop lasts while `running.when` is false, and for `grace` after that. If the condition cannot be
told, the plant counts as running: a lost reading must not switch the monitor off.
"""

from collections.abc import Mapping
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

_KEPT = 64  # stops of each area: two months of nights
_FEWEST = 3  # stops that show a timetable
_NEAR = HOUR  # either way, in the time of day
_REGULAR = 0.8  # of the stops lie near another; the rest may have been trips
_TIMETABLE = 1 / 3  # of the day, at most, lies near a stop. With more, it may stop at any time


@dataclass(frozen=True)
class Halts:
    """One area's stops in some rows."""

    last: Ints  # for each row, the newest tick at which its condition was false
    stopped: Flags
    begins: Flags  # where it was seen to stop, having been running in the row before

    @classmethod
    def of(cls, rows: Rows, config: Config, area: str, last: int = -FOREVER) -> Self:
        run = config.runs[area]
        running = holds(run.when, rows)
        newest = np.maximum.accumulate(np.where(running == 0, rows.time, last))
        stopped, begins = rows.time <= newest + run.grace, np.zeros(len(rows), bool)
        follows = np.diff(rows.time) == config.period
        begins[1:] = stopped[1:] & ~stopped[:-1] & ~np.isnan(running[:-1]) & follows
        return cls(newest, stopped, begins)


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
    ranges: dict[str, list[float]] = stored("ranges", {})  # by tag: its lowest and highest in them

    def extended(self, rows: Rows, config: Config, trusted: Flags) -> Self:
        """`rows` are marked by `with_stops`."""
        begun, doubted = {}, set(rows.time[~trusted].tolist())
        for area in config.runs:
            ticks = rows.time[Halts.of(rows, config, area).begins].tolist()
            begun[area] = sorted({*self.begun.get(area, []), *ticks} - doubted)[-_KEPT:]
        ranges, seen = dict(self.ranges), rows.is_stopped & trusted[:, None]
        for column in np.flatnonzero(seen.any(0)):
            values, tag = rows.values[seen[:, column], column], rows.tags[column]
            if len(values := np.append(values[~np.isnan(values)], ranges.get(tag, []))):
                ranges[tag] = [float(values.min()), float(values.max())]
        return type(self)(begun, ranges)

    def limits(self, limits: Floats, tags: tuple[str, ...]) -> Floats:
        """Those that hold while stopped: all that earlier stops have kept to.

        With none to go by, the high ones hold, since flows and pressures fall to nothing.
        """
        seen = np.array([self.ranges.get(tag, (-np.inf, -np.inf)) for tag in tags]).T
        return np.where([seen[0] < limits[0], seen[1] > limits[1]], np.nan, limits)

    def is_untimely(self, area: str, tick: int, config: Config) -> bool:
        """Whether the area has a timetable, and a stop at this tick is not on it."""
        if len(begun := self.begun.get(area, [])) < _FEWEST:
            return False
        usual = np.array([_time_of_day(each, config) for each in begun])

        def near(times: Ints) -> Ints:
            apart = np.abs((times[:, None] - usual + DAY // 2) % DAY - DAY // 2)
            return np.asarray((apart <= _NEAR + config.period).sum(1))

        regular = (near(usual) > 1).mean() >= _REGULAR
        narrow = (near(np.arange(0, DAY, 10 * MINUTE)) > 0).mean() <= _TIMETABLE
        return bool(regular and narrow and not near(np.array([_time_of_day(tick, config)]))[0])


def _time_of_day(tick: int, config: Config) -> int:
    local = datetime.fromtimestamp(tick // SECOND, config.files.timezone)
    return local.hour * HOUR + local.minute * MINUTE
