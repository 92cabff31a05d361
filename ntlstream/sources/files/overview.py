"""Sums a recording up, a chunk at a time: its period, its gaps and each tag's kind and range."""

from dataclasses import dataclass, field

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.records import Floats, Ints
from ntlstream.sources.recording import Recording
from ntlstream.stream.cells import run_starts
from ntlstream.stream.grid import Grid
from ntlstream.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND

MAX_STATES = 8
HELD_PERIODS = 5

_STEPS_KEPT = 2_000
_ROUND_PERIODS = np.array(
    [count * MILLISECOND for count in (1, 2, 5, 10, 20, 50, 100, 200, 250, 500)]
    + [count * unit for unit in (SECOND, MINUTE) for count in (1, 2, 3, 5, 10, 15, 20, 30)]
    + [count * HOUR for count in (1, 2, 3, 4, 6, 8, 12)]
    + [DAY]
)


@dataclass
class TagFacts:
    readings: int = 0
    low: float = np.inf
    high: float = -np.inf
    falls: int = 0
    levels: set[float] = field(default_factory=set)  # up to one more than MAX_STATES
    steps: list[int] = field(default_factory=list)  # between its first readings
    last: tuple[int, float] | None = None

    def add(self, time: Ints, value: Floats) -> None:
        self.readings += len(time)
        if self.last:
            time, value = np.append(self.last[0], time), np.append(self.last[1], value)
        self.last = int(time[-1]), float(value[-1])
        self.low, self.high = (
            float(value.min(initial=self.low)),
            float(value.max(initial=self.high)),
        )
        self.falls += int((value[1:] < value[:-1]).sum())
        self.steps += np.diff(time)[: _STEPS_KEPT - len(self.steps)].tolist()
        if len(self.levels) <= MAX_STATES:
            self.levels.update(np.unique(value)[: MAX_STATES + 1].tolist())

    @property
    def kind(self) -> str:
        if len(self.levels) == 1:
            return "constant"
        if len(self.levels) <= MAX_STATES and all(level.is_integer() for level in self.levels):
            return "state"
        return "counter" if self.readings > 100 and not self.falls else "analogue"

    @property
    def interval(self) -> int | None:
        """The spacing of its readings, or None if that is irregular."""
        if len(self.steps) < 2:
            return None
        usual = float(np.quantile(self.steps, 0.5, method="lower"))
        steady = np.mean(np.abs(np.array(self.steps) - usual) <= 0.2 * usual) >= 0.7
        return _rounded(usual) if steady else None


def tag_facts(recording: Recording) -> dict[str, TagFacts]:
    facts = {tag: TagFacts() for tag in recording.tags}
    for readings in recording.chunks():
        good = np.flatnonzero(np.isfinite(readings.value))
        order = good[np.argsort(readings.tag[good].astype(np.uint16), kind="stable")]  # by radix
        for own in np.split(order, run_starts(readings.tag[order]))[1:]:
            facts[recording.tags[readings.tag[own[0]]]].add(readings.time[own], readings.value[own])
    return {tag: each for tag, each in facts.items() if each.readings}


def likely_period(facts: dict[str, TagFacts]) -> int | None:
    """The usual spacing of the faster tags. None if no tag has two readings."""
    usual = [np.quantile(f.steps, 0.5, method="lower") for f in facts.values() if f.steps]
    return _rounded(float(np.quantile(usual, 0.25, method="lower"))) if usual else None


def _rounded(step: float) -> int:
    nearest = int(_ROUND_PERIODS[np.abs(np.log(_ROUND_PERIODS / step)).argmin()])
    return int(step) if step % SECOND == 0 and abs(step / nearest - 1) > 0.05 else nearest


def looks_by_exception(facts: dict[str, TagFacts], period: int, stamps: int) -> bool:
    """Whether a fair share of the tags have rare readings at irregular times."""
    seldom = sum(
        each.interval is None
        and each.readings < stamps / 2
        and (not each.steps or np.mean(np.array(each.steps) > HELD_PERIODS * period) >= 0.2)
        for each in facts.values()
    )
    return bool(seldom >= max(len(facts) / 10, 1))


def slow_tags(facts: dict[str, TagFacts], period: int) -> dict[str, int]:
    """A `max_age` for each tag whose readings are too far apart for the default."""
    intervals = {tag: each.interval or 0 for tag, each in facts.items()}
    return {
        tag: HELD_PERIODS * interval for tag, interval in intervals.items() if interval > 2 * period
    }


def gaps(time: Ints, config: Config) -> Ints:
    """The stamps on both sides of each silence that outlasts the age limit, the longest first."""
    steps = np.diff(time)
    before = np.flatnonzero(steps > config.age_limit(""))
    before = before[np.argsort(-steps[before], kind="stable")]
    return np.column_stack([time[before], time[before + 1]])


def missing_shares(recording: Recording, config: Config) -> dict[str, float]:
    """Of the rows that have any reading, the share in which each tag has none."""
    if not config.by_exception:
        config = config.model_copy(update={"max_age": config.period - 1})
    grid, rows, present = Grid(config), 0, np.zeros(len(recording.tags))
    for inputs in recording.inputs():
        known = ~np.isnan(grid.feed(inputs)[0].with_tags(recording.tags).values)
        rows, present = rows + int(known.any(axis=1).sum()), present + known.sum(axis=0)
    return dict(zip(recording.tags, (1 - present / max(rows, 1)).tolist(), strict=True))
