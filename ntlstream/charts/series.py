"""Long series, cut down to what a chart can draw without losing a peak.

The results are what `charts.js` takes. Times are milliseconds since the epoch.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import floor, log10
from typing import TypedDict

import numpy as np

from ntlstream.records import Floats, Ints, Scores
from ntlstream.times import MILLISECOND

TIMELINE_POINTS = 20_000

_CLOSE_UP_POINTS = 200
_MOST_SPANS = 2_000
_TREND_BUCKETS = 70

Line = list[float | None]  # a gap is NaN, which is null in JSON


class Peaks(TypedDict):
    """The highest values from each time up to the next. Times are milliseconds since the epoch."""

    time: list[int]
    score: Line
    ddcl: Line


def timeline(scores: Scores, period: int, close_ups: Sequence[tuple[int, int]]) -> Peaks:
    """The highest score and DDCL from each point's time up to the next; finer in `close_ups`."""
    time = scores.time
    edges = [_evenly(0, len(time), TIMELINE_POINTS)]
    for start, end in close_ups:
        low, high = time.searchsorted([start, end + 1])
        edges.append(_evenly(low, high, _CLOSE_UP_POINTS))
    # A gap ends a point and breaks the line, unless it is too narrow to see.
    jumps = np.diff(time)
    gaps = np.flatnonzero(jumps > max(period, (time[-1] - time[0]) // TIMELINE_POINTS)) + 1
    first = np.unique(np.concatenate([*edges, gaps]))
    breaks = np.append(first.searchsorted(gaps), len(first))
    ends = time[np.append(gaps, len(time)) - 1] + period

    def peaks(values: Floats) -> Line:
        return rounded(np.insert(np.fmax.reduceat(values, first), breaks, np.nan))

    return {
        "time": milliseconds(np.insert(time[first], breaks, ends)),
        "score": peaks(scores.score),
        "ddcl": peaks(scores.ddcl),
    }


def regions(spans: Ints, period: int, extent: int) -> list[int]:
    """Flat (start, end) pairs from first and last ticks, the earliest first.

    Spans that overlap are joined, and of very many, so are close ones.
    """
    start, end = spans[:, 0], np.maximum.accumulate(spans[:, 1]) + period
    if len(spans):
        gaps = start[1:] - end[:-1]
        apart = gaps > extent / _MOST_SPANS if len(spans) > _MOST_SPANS else gaps >= 0
        start, end = start[np.append(True, apart)], end[np.append(apart, True)]
    return milliseconds(np.column_stack([start, end]).ravel())


def blind_spans(scores: Scores, period: int) -> Ints:
    """The first and last tick of each stretch with no score, gaps included."""
    time = scores.time
    seen = np.concatenate([time[:1] - period, time[~np.isnan(scores.score)], time[-1:] + period])
    before = np.flatnonzero(np.diff(seen) > period)
    return np.column_stack([seen[before] + period, seen[before + 1] - period])


def trend(time: Ints, lines: Mapping[str, Floats], at: int) -> tuple[list[int], dict[str, Line]]:
    """Keeps each bucket's lowest and highest row, the one furthest outside its range, and `at`.

    The lines are `value`, `low` and `high`, and `mean` where the range is that of a mean.
    """
    value, judged = lines["value"], lines.get("mean", lines["value"])
    outside = np.fmax(judged - lines["high"], lines["low"] - judged)
    ranked = np.nan_to_num(np.stack([value, -value, outside]), nan=-np.inf)
    edges = np.append(_evenly(0, len(time), _TREND_BUCKETS), len(time))
    extremes = [first + ranked[:, first:end].argmax(1) for first, end in pairwise(edges)]
    kept = np.union1d(extremes, np.flatnonzero(time == at))
    table = np.stack(list(lines.values()))[:, kept]
    # The row at `at` is quoted in words too, so it is left as it is.
    table = np.where(time[kept] == at, table, to_its_spread(table))
    return milliseconds(time[kept]), dict(zip(lines, table.tolist(), strict=True))


def rounded(values: Floats) -> Line:
    return [float(f"{value:.4g}") for value in values.tolist()]


def to_its_spread(values: Floats) -> Floats:
    """Rounded to what a chart of them could show."""
    finite = values[np.isfinite(values)]
    spread = float(np.ptp(finite)) if finite.size else 0
    return values.round(4 - floor(log10(spread)) if 0 < spread < np.inf else 12)


def milliseconds(time: Ints) -> list[int]:
    return list((time // MILLISECOND).tolist())


def _evenly(first: int, end: int, most: int) -> Ints:
    return np.arange(first, end, max(-((first - end) // most), 1))
