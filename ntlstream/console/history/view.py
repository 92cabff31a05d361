"""Any span, as a chart takes it. Times are milliseconds since the epoch."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from ntlstream.charts import series
from ntlstream.console.history import buckets as columns
from ntlstream.console.history.buckets import Buckets
from ntlstream.console.history.summaries import BUCKET_TICKS, SECTION_TICKS, Summaries
from ntlstream.console.history.thinning import Models, thinned
from ntlstream.console.plant import PlantHandle
from ntlstream.detection.features.trailing import runs
from ntlstream.records import Flags, Floats, Ints
from ntlstream.store import alerts, history
from ntlstream.store.database import Database, reading
from ntlstream.times import MILLISECOND
from ntlstream.wording import headline

if TYPE_CHECKING:
    from ntlstream.detection.bundle import Bundle

POINTS = 1_200  # about a wide chart's pixels
_MOST_READ = 2 * SECTION_TICKS  # ticks; a longer span is drawn from the summaries
_PATIENCE = 0.3  # seconds that one answer spends on summaries that are missing


class Lane(TypedDict):
    name: str
    kind: str
    spans: list[int]


class AlertSpan(TypedDict):
    id: str
    kind: str
    start: int
    end: int
    headline: str


class Timeline(series.Peaks):
    """Each point stands for `step` from its time on. Spans are flat pairs of start and end.

    `level` is the score above which alerts open, and `models` has when each one took over.
    While `complete` is false, some of the span is still being summarised: ask again.
    """

    period: float
    step: float
    level: float | None
    regions: list[int]
    lanes: list[Lane]
    alerts: list[AlertSpan]
    models: list[tuple[int, str | None]]
    complete: bool


class TagLines(TypedDict):
    """The extremes of each step: of the readings, and of the expected range."""

    tag: str
    lowest: series.Line
    highest: series.Line
    expected_low: series.Line
    expected_high: series.Line


@dataclass(frozen=True)
class View:
    """`buckets` cover the ticks from `start` to `end`, but for the spans that are `pending`."""

    start: int
    end: int
    step: int
    buckets: Buckets
    pending: Ints  # the first and last tick of each

    @property
    def time(self) -> Ints:
        """Of every step, also those with no row."""
        return np.arange(self.start // self.step, self.end // self.step + 1) * self.step

    def spread(self, values: Floats | Ints) -> Floats:
        """From one for each bucket to one for each step."""
        every = np.full((len(self.time), *values.shape[1:]), np.nan)
        every[self.buckets.time // self.step - self.start // self.step] = values
        return every


def read(
    plant: PlantHandle, start: int, end: int, tags: tuple[str, ...], points: int = POINTS
) -> View | None:
    """Of as much of the span as lies within the stored history. None if nothing does."""
    config, period = plant.config, plant.config.period

    @cache
    def models(version: str) -> "Bundle | None":
        return model.bundle if (model := plant.model(version)) else None

    with reading(config) as db:
        oldest, newest = history.oldest_tick(db), history.newest_tick(db)
        if oldest is None or newest is None:
            return None
        start, end = -(-max(start, oldest) // period) * period, min(end, newest) // period * period
        if start > end:
            return None
        ticks = (end - start) // period + 1
        unit = period if ticks <= _MOST_READ else BUCKET_TICKS * period
        step = -(-ticks * period // (points * unit)) * unit
        start, end = (
            max(start // unit * unit, oldest),
            min(end // unit * unit + unit - period, newest),
        )
        parts, pending, rest = list[Buckets](), np.empty((0, 2), np.int64), start
        if unit > period:
            parts, pending, rest = _summarised(db, plant, models, start, end, tags, step)
        if rest <= end:
            ranged = models if tags else lambda _: None
            parts += [each.with_tags(tags) for each in thinned(db, config, ranged, rest, end, step)]
    return View(start, end, step, Buckets.join(parts, tags, step), pending)


def _summarised(
    db: Database,
    plant: PlantHandle,
    models: Models,
    start: int,
    end: int,
    tags: tuple[str, ...],
    step: int,
) -> tuple[list[Buckets], Ints, int]:
    """The buckets of the finished sections, the spans that lack them, and the tick after."""
    kept, fine = Summaries(db, plant.config, start, end), BUCKET_TICKS * plant.config.period
    parts: dict[int, Buckets] = {}

    def take(section: int) -> None:
        if (whole := kept.read(section)) is not None:
            within = whole[(whole.time > start - fine) & (whole.time <= end)]
            parts[section] = Buckets.join([within], tags, step)

    for section in kept.sections:
        take(section)
    for section in kept.make([n for n in kept.sections if n not in parts], models, _PATIENCE):
        take(section)
    firsts = np.array([n for n in kept.sections if n not in parts], np.int64) * kept.length
    pending = np.column_stack([firsts, firsts + kept.length - plant.config.period])
    return [parts[n] for n in sorted(parts)], pending, max(kept.unfinished, start)


def timeline(plant: PlantHandle, view: View, version: str | None = None) -> Timeline:
    """`version` is the model whose level is shown; by default, the active one."""
    config, period, step, time = plant.config, plant.config.period, view.step, view.time
    with reading(config) as db:
        found = [each for each in alerts.during(db, view.start, view.end) if not each.is_health]
    spans = np.array([(each.started_at, each.ended_at or view.end) for each in found], np.int64)
    spans, alarms = spans.reshape(-1, 2), np.array([a.kind == "anomaly" for a in found], bool)
    first, last = np.maximum(time, view.start), np.minimum(time + step - period, view.end)
    counts = np.nan_to_num(view.spread(view.buckets.counts))
    waiting = (first[:, None] <= view.pending[:, 1]) & (last[:, None] >= view.pending[:, 0])
    blind = (counts[:, columns.WATCHED] <= (last - first) // period) & ~waiting.any(1)
    models = [run for run in view.buckets.models[1:] if view.start < run[0] <= view.end]

    def lane(name: str, kind: str, ticks: Ints) -> Lane:
        spans = series.regions(ticks.reshape(-1, 2), period, view.end - view.start)
        return {"name": name, "kind": kind, "spans": spans}

    def steps(which: Flags) -> Ints:
        ends = runs(which)
        return np.column_stack([first[ends[:, 0]], last[ends[:, 1]]])

    def peaks(column: int) -> series.Line:
        return [*series.rounded(view.spread(view.buckets.scores)[:, column]), np.nan]

    alerting, model = lane("Alerts", "ntlstream", spans[alarms]), plant.model(version)
    others = (
        lane("Changes, trends", "shifts", spans[~alarms]),
        lane("Stopped", "stopped", steps(counts[:, columns.STOPPED] > 0)),
        lane("Summarising", "pending", view.pending),
    )
    return {
        "time": series.milliseconds(np.append(first, view.end + period)),
        "score": peaks(columns.SCORE),
        "ddcl": peaks(columns.DDCL),
        "period": period / MILLISECOND,
        "step": step / MILLISECOND,
        "level": model.level if model else None,
        "regions": alerting["spans"],
        "lanes": [
            alerting,
            lane("Blind", "blind", steps(blind)),
            *(o for o in others if o["spans"]),
        ],
        "alerts": [
            AlertSpan(
                id=each.id,
                kind=each.kind,
                start=began // MILLISECOND,
                end=(ended + period) // MILLISECOND,
                headline=headline(each, config.zone),
            )
            for each, (began, ended) in zip(found, spans.tolist(), strict=True)
        ],
        "models": [(tick // MILLISECOND, name) for tick, name in models],
        "complete": not len(view.pending),
    }


def tag_lines(view: View) -> list[TagLines]:
    """A value for each of the timeline's points, but for its last, which only ends the line."""
    lowest, highest = view.spread(view.buckets.lowest), view.spread(view.buckets.highest)
    lines = []
    for column, tag in enumerate(view.buckets.tags):
        band = np.stack([each[:, columns.EXPECTED, column] for each in (lowest, highest)])
        low, high = series.to_its_spread(band).tolist()
        least, most = (each[:, columns.READING, column].tolist() for each in (lowest, highest))
        lines.append(
            TagLines(tag=tag, lowest=least, highest=most, expected_low=low, expected_high=high)
        )
    return lines
