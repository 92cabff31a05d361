"""Finds when each tag passes its limits and when it is back, with or without a model.

An excursion begins with any reading past a limit. It ends at a row with a reading, once the tag
has been within its limits for a calm time. A value that flutters at its limit makes one excursion:
the calm time is longer while the value stays near the limit, and grows if the tag keeps returning.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.detection.features.running import Stops
from ntlstream.detection.stored import stored
from ntlstream.records import FOREVER, Breaches, Evidence, Flags, Floats, Ints, Rows
from ntlstream.times import DAY, MINUTE

_CALM, _FEWEST_TICKS, _MOST_TICKS = 10 * MINUTE, 3, 120
_NEAR = 0.02  # of the span between the limits, or of a lone limit
_NEAR_TIMES = 10  # as long a calm ends it even there, as a tag may usually run near its limit
_AGAIN = 4  # times the calm: one that begins so soon after the last needs so many times the calm
_USUAL_ROWS = 128  # before an excursion; they give the end of the range that no limit gives


@dataclass
class Excursion:
    """A tag's latest."""

    worst: Evidence = stored("worst")
    excess: float = stored("excess")  # of that reading over the limit
    first: int = stored("first")  # stamps of readings past the limit
    last: int = stored("last")
    past_at: int = stored("past_at")  # ticks: of the last row past the limit, and the last near it
    near_at: int = stored("near_at")
    calm: int = stored("calm")
    open: bool = stored("open", True)


class Turn(NamedTuple):
    """An excursion begins or ends, and is as it was then."""

    row: int
    tick: int
    excursion: Excursion


class _Series(NamedTuple):
    """One tag's worst reading for each new row."""

    tick: Ints
    stamp: Ints
    value: Floats
    excess: Floats  # negative within the limits; NaN with no reading
    known: Flags  # whether the row itself has a value

    def since(self, row: int) -> "_Series":
        return _Series._make(each[row:] for each in self)


@dataclass
class Excursions:
    latest: list[Excursion] = stored("latest", [])
    tick: int = stored("tick", 0)  # of the newest row

    def forget(self, tags: set[str]) -> None:
        self.latest = [each for each in self.latest if each.worst.tag not in tags]

    def turns(
        self,
        config: Config,
        rows: Rows,
        count: int,
        breaches: Breaches,
        stops: Stops,
        suspended: Mapping[str, int],
    ) -> list[Turn]:
        """In the last `count` rows, in order. `rows` are marked with their stops.

        `breaches` are the grid's for those rows, and `suspended` says up to which tick a tag is.
        """
        if not (tags := tuple(tag for tag, own in config.tags.items() if own.has_limits)):
            return []
        rows = rows.with_tags(tags)
        new, self.tick = rows[-count:], int(rows.time[-1])
        limits = np.array([config.tag(tag).limits for tag in rows.tags], np.float64).T
        waived = stops.limits(limits, rows.tags)
        low, high = np.where(new.is_stopped, waived[:, None], limits[:, None])
        excess = _excess(new.values, low, high)
        active = {breaches.tags[tag] for tag in np.unique(breaches.tag)}
        active |= {each.worst.tag for each in self.latest if each.open}
        turns: list[Turn] = []
        for column, tag in enumerate(rows.tags):
            if tag in active or (excess[:, column] > 0).any():
                values = new.values[:, column]
                series = _Series(
                    new.time, new.time.copy(), values.copy(), excess[:, column], ~np.isnan(values)
                )
                own = breaches.tag == (breaches.tags.index(tag) if tag in breaches.tags else -1)
                own &= breaches.time > suspended.get(tag, -FOREVER)
                bounds = low[:, column], high[:, column], waived[:, column]
                _add_breaches(series, breaches, own, bounds, _may_stop(config, tag), config.period)
                turns += self._follow(config, tag, series, rows.values[:, column])
        return sorted(turns, key=lambda turn: (turn.row, turn.excursion.worst.tag))

    def _follow(self, config: Config, tag: str, series: _Series, values: Floats) -> Iterator[Turn]:
        """`values` are the tag's in all the rows, of which `series` has the last."""
        before, row = len(values) - len(series.tick), 0
        while row < len(series.tick):
            last = next((each for each in self.latest if each.worst.tag == tag), None)
            rest = series.since(row)
            if last and last.open:
                if (ends := _continued(last, rest, _near(config, tag))) is None:
                    return
                row += ends
                yield Turn(before + row, int(series.tick[row]), replace(last))
                continue
            past = rest.excess > 0
            if last:  # a reading that is sent again is no news
                past &= (rest.stamp < last.first) | (rest.stamp > last.last)
            if not past.any():
                return
            row += int(past.argmax())
            usual = values[max(before + row - _USUAL_ROWS, 0) : before + row]
            begun = _begun(config, tag, series.since(row), usual, last)
            self.latest = [*(each for each in self.latest if each is not last), begun]
            yield Turn(before + row, begun.past_at, replace(begun))


def _excess(values: Floats, low: Floats, high: Floats) -> Floats:
    beyond = np.fmax(np.fmax(low - values, values - high), -np.inf)
    return np.where(np.isnan(values), np.nan, beyond)


def _may_stop(config: Config, tag: str) -> bool:
    return "" in config.runs or config.tag(tag).area in config.runs


def _add_breaches(
    series: _Series,
    breaches: Breaches,
    own: Flags,
    bounds: tuple[Floats, Floats, Floats],
    may_stop: bool,
    period: int,
) -> None:
    """Whether the plant ran at a late reading's stamp is not known, so it gets a stop's limits."""
    stamp, value = breaches.time[own], breaches.value[own]
    row, (low, high, waived) = series.tick.searchsorted(breaches.due[own]), bounds
    unsure = may_stop & (stamp <= series.tick[row] - period)
    excess = _excess(value, *np.where(unsure, waived[:, None], [low[row], high[row]]))
    order = np.lexsort((-stamp, excess))  # where a row repeats, the last stays
    order = order[(excess > 0)[order] & ~(excess < series.excess[row])[order]]
    for kept, found in ((series.stamp, stamp), (series.value, value), (series.excess, excess)):
        kept[row[order]] = found[order]


def _near(config: Config, tag: str) -> float:
    low, high = config.tag(tag).limits
    return _NEAR * (abs(low or high or 0) if low is None or high is None else high - low)


def _begun(
    config: Config, tag: str, series: _Series, usual: Floats, last: Excursion | None
) -> Excursion:
    """At the first row of the series."""
    own, period, tick, at = (
        config.tag(tag),
        config.period,
        int(series.tick[0]),
        int(series.stamp[0]),
    )
    low, high = own.limits
    if low is None:
        low = float(np.fmin.reduce(usual, initial=high))
    if high is None:
        high = float(np.fmax.reduce(usual, initial=low))
    calm = min(max(_CALM, _FEWEST_TICKS * period), _MOST_TICKS * period)
    if last and tick - last.past_at <= (_AGAIN + _NEAR_TIMES) * last.calm:
        calm = max(min(_AGAIN * last.calm, DAY), calm)
    worst = Evidence(tag, 1, "limit", float(series.value[0]), low, high, own.unit, at, at, True)
    return Excursion(worst, float(series.excess[0]), at, at, tick, tick, calm)


def _continued(excursion: Excursion, series: _Series, near: float) -> int | None:
    """Takes in the rows up to the one where it ends, and returns that one."""
    past, tick, calm = series.excess > 0, series.tick, excursion.calm
    past_at = np.maximum.accumulate(np.where(past, tick, excursion.past_at))
    near_at = np.maximum.accumulate(np.where(series.excess > -near, tick, excursion.near_at))
    over = series.known & ((tick - near_at >= calm) | (tick - past_at >= _NEAR_TIMES * calm))
    over &= tick - past_at >= calm
    row = int(over.argmax()) if over.any() else len(tick) - 1
    excursion.past_at, excursion.near_at = int(past_at[row]), int(near_at[row])
    if len(rows := np.flatnonzero(past[: row + 1])):
        excursion.last = max(excursion.last, int(series.stamp[rows].max()))
        if series.excess[worst := rows[series.excess[rows].argmax()]] > excursion.excess:
            value, at = float(series.value[worst]), int(series.stamp[worst])
            excursion.worst = replace(excursion.worst, value=value, at=at)
            excursion.excess = float(series.excess[worst])
    excursion.open = not over[row]
    return None if excursion.open else row
