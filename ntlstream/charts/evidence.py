"""A tag's evidence, as `evidence.js` takes it. The table and the chart show the same numbers."""

from typing import TYPE_CHECKING, NotRequired, TypedDict

import numpy as np

from ntlstream.charts import series
from ntlstream.config.schema import Config
from ntlstream.detection.features.trailing import held, zeroed
from ntlstream.detection.profile import WINDOW
from ntlstream.records import Evidence, Floats, Rows
from ntlstream.times import MILLISECOND
from ntlstream.wording import REASONS, basis, has_range, moment, reading, taken

if TYPE_CHECKING:
    from ntlstream.detection.bundle import Bundle

REACH = 5_000  # ticks that a chart shows on either side of its evidence, at most


class Trend(TypedDict):
    """`mark` is the value quoted. With `mean`, the range is that of the mean."""

    time: list[int]
    value: series.Line
    low: series.Line
    high: series.Line
    mean: NotRequired[series.Line]
    mark: tuple[int, float | None]


class EvidenceRow(TypedDict):
    """In words, for a table. `reading` is the value and the expected range."""

    tag: str
    about: str | None
    unit: str | None
    share: float
    reason: str
    reading: tuple[str, str | None]
    taken: str
    basis: str | None
    moved: str
    first: bool
    trend: NotRequired[Trend | None]


def row(item: Evidence, config: Config, dated: int) -> EvidenceRow:
    """`dated` is an instant whose date the page shows."""
    return {
        "tag": item.tag,
        "about": config.tag(item.tag).description,
        "unit": item.unit,
        "share": round(item.share, 3),
        "reason": REASONS[item.reason],
        "reading": reading(item),
        "taken": f"{'mean ' if item.averaged_over else ''}{taken(item, dated, config.zone)}",
        "basis": basis(item),
        "moved": moment(item.moved_at, config.zone),
        "first": item.moved_first,
    }


def charted_span(item: Evidence, view: tuple[int, int], period: int) -> tuple[int, int]:
    """As much of the view as lies near the evidence, and always the evidence's own tick."""
    start, end = min(view[0], item.at), max(view[1], item.at)
    return max(start, item.at - REACH * period), min(end, item.at + REACH * period)


def rows_before(item: Evidence, period: int) -> int:
    """How many rows before its span a chart is worked out from."""
    return WINDOW + item.averaged_over // period


def chart(item: Evidence, bundle: "Bundle", rows: Rows, start: int) -> Trend | None:
    """Of the rows from `start` on. None if they lack the evidence's tick, which places the band."""
    if item.tag not in rows.tags or item.at not in rows.time:
        return None
    column, shown = rows.tags.index(item.tag), rows.time >= start
    value = rows.values[:, column]
    band = np.full((len(rows), 2), np.nan)
    if has_range(item):  # a reading that is held keeps the range that it was judged by
        band = held(np.column_stack(bundle.expected(rows, item)))
        band[np.isnan(value)] = np.nan
    lines = {"value": value, "low": band[:, 0], "high": band[:, 1]}
    if item.averaged_over:
        fresh = np.where(rows.is_held[:, column], np.nan, value)
        count = item.averaged_over // bundle.period
        lines["mean"] = item.value + _trailing_mean(fresh - item.value, count)
    time, kept = series.trend(rows.time[shown], {k: v[shown] for k, v in lines.items()}, item.at)
    mark = item.at // MILLISECOND, item.value
    drawn = Trend(time=time, value=kept["value"], low=kept["low"], high=kept["high"], mark=mark)
    if "mean" in kept:
        drawn["mean"] = kept["mean"]
    return drawn


def _trailing_mean(values: Floats, count: int) -> Floats:
    """Of the known values among so many rows, which need not be a power of two."""
    total, known = (
        np.convolve(each, np.ones(count))[: len(values)]
        for each in (zeroed(values), ~np.isnan(values))
    )
    return np.asarray(total / np.where(known > 0, known, np.nan))
