"""How much of a span was watched, from the stored scores. They are read a block at a time."""

import heapq
from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntlstream.config.schema import Config
from ntlstream.records import Flags, Ints
from ntlstream.store import history, retention
from ntlstream.store.answers import Stamp, stamp
from ntlstream.store.database import Database
from ntlstream.times import MINUTE, SECOND

STRIPS = 240
_GAPS_LISTED = 5
_STATUSES = ("ok", "stopped", "stale", "warming_up", "no_model")


class Seconds(TypedDict):
    """These add up to the span. `unrecorded` is before the first stored row, or past retention."""

    watched: float
    stopped: float
    stale: float
    warming_up: float
    no_model: float
    no_data: float
    unrecorded: float


class Gap(TypedDict):
    start: Stamp
    end: Stamp


class Coverage(TypedDict):
    """`peaks` and the shares after it cut the span into equal strips. A stop is no gap."""

    seconds: Seconds
    in_alarm_seconds: float
    longest_gaps: list[Gap]
    peaks: list[float | None]
    stopped_shares: list[float]
    blind_shares: list[float]
    unrecorded_shares: list[float]


@dataclass
class Tally:
    """Of the ticks from `start` up to, and not including, `end`."""

    start: int
    end: int
    period: int
    kept_from: int  # a row that is missing before this may have been deleted
    openings: Ints  # ticks that the caller wants to know of
    scored_openings: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        first, stop = self._tick_from(self.start), self._tick_from(self.end)
        ticks = (stop - first) // self.period
        self._edges = first + self.period * np.unique(np.arange(STRIPS + 1) * ticks // STRIPS)
        self._rows = np.zeros((len(_STATUSES) + 1, len(self._edges) - 1), np.int64)
        self._peaks = np.full(len(self._edges) - 1, np.nan)
        self._in_alarm = 0
        self._next = min(max(first, self._tick_from(self.kept_from)), stop)  # to be watched
        self._gaps: list[tuple[int, int]] = []  # length and start

    def add(self, scores: pa.Table) -> None:
        time = scores["time"].cast(pa.int64()).to_numpy()
        status = pc.index_in(scores["status"], pa.array(_STATUSES)).to_numpy()
        strip, count = self._edges.searchsorted(time, "right") - 1, len(self._peaks)
        self._rows += np.bincount(status * count + strip, minlength=self._rows.size).reshape(
            -1, count
        )
        self._rows[-1] += np.bincount(strip[time < self.kept_from], minlength=count)
        firsts = np.flatnonzero(np.diff(strip, prepend=-1))
        peaks = np.fmax.reduceat(scores["score"].to_numpy(), firsts)
        self._peaks[strip[firsts]] = np.fmax(self._peaks[strip[firsts]], peaks)
        scored: Flags = status == 0
        self._in_alarm += int((scores["alerting"].to_numpy() & scored).sum())
        at = time.searchsorted(self.openings).clip(max=len(time) - 1)
        opened = (time[at] == self.openings) & scored[at]
        self.scored_openings.update(self.openings[opened].tolist())
        self._note_gaps(time[(status <= 1) & (time >= self._next)])

    def coverage(self) -> Coverage:
        self._note_gaps(self._edges[-1:])
        ticks = np.diff(self._edges) // self.period
        before = np.diff(np.minimum(self._edges, self._tick_from(self.kept_from))) // self.period
        unrecorded, stored = before - self._rows[-1], self._rows[:-1]
        no_data = ticks - stored.sum(0) - unrecorded
        watched, stopped, stale, warming_up, no_model = map(self._seconds, stored)
        return Coverage(
            seconds=Seconds(
                watched=watched,
                stopped=stopped,
                stale=stale,
                warming_up=warming_up,
                no_model=no_model,
                no_data=self._seconds(no_data),
                unrecorded=self._seconds(unrecorded),
            ),
            in_alarm_seconds=self._in_alarm * self.period / SECOND,
            longest_gaps=[
                Gap(start=stamp(start), end=stamp(start + length))
                for length, start in sorted(self._gaps, key=lambda gap: gap[1])
            ],
            peaks=[None if np.isnan(peak) else peak for peak in self._peaks.tolist()],
            stopped_shares=(stored[1] / ticks).tolist(),
            blind_shares=((stored[2:].sum(0) + no_data) / ticks).tolist(),
            unrecorded_shares=(unrecorded / ticks).tolist(),
        )

    def _note_gaps(self, watched: Ints) -> None:
        if len(watched):
            starts = np.append(self._next, watched[:-1] + self.period)
            gaps = np.column_stack([watched - starts, starts])[watched > starts]
            self._gaps = heapq.nlargest(_GAPS_LISTED, [*self._gaps, *map(tuple, gaps.tolist())])
            self._next = int(watched[-1]) + self.period

    def _tick_from(self, instant: int) -> int:
        return -(-instant // self.period) * self.period

    def _seconds(self, ticks: Ints) -> float:
        return int(ticks.sum()) * self.period / SECOND


def tally(db: Database, config: Config, start: int, end: int, openings: Ints, now: int) -> Tally:
    oldest, newest = history.oldest_tick(db), history.newest_tick(db)
    kept_from = end if oldest is None else oldest
    if newest is not None and config.retention is not None:
        kept_from = max(kept_from, retention.horizon(db, config, newest))
    lateness = config.source.lateness if config.source else 0
    if newest is not None and now - newest < lateness + max(MINUTE, 3 * config.period):
        end = max(min(end, newest + 1), start)  # the rows after it are still on their way
    counted = Tally(start, end, config.period, kept_from, openings)
    for scores in history.score_blocks(db, config, start, end - 1):
        if len(scores):
            counted.add(scores)
    return counted
