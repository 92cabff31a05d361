"""Measures how far each tag has left its reference, and how fast.

A sample of the rows is set against the reference. At the end of each block, their mean enters a
fast average, which gives the departure. Two others lag it, which gives the rate.
`steps` are what the tags have moved at a stroke. A `change` has told of those, so they are no wear.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.detection.features.baseline import block_ticks
from ntlstream.detection.features.kinds import near
from ntlstream.detection.features.references import Reference
from ntlstream.detection.features.trailing import zeroed
from ntlstream.detection.stored import stored
from ntlstream.records import Flags, Floats, Ints
from ntlstream.times import DAY

_SAMPLED = 64  # rows a block
_GOLDEN = 0.6180339887  # spaces them so that no cycle of the plant keeps step
_AVERAGED, _FEWEST_BLOCKS = 1.25 * DAY, 4  # in the fast average
_SLOWER = 4
_TELLING = (
    0.25  # of the departure, or of a clear one: the fast average moves less than this by chance
)
_FURTHEST = 3  # clear departures; a block pulls no harder, so that one odd day is no trend
_PULL, _LEVEL = range(2)


def sampled(time: Ints, period: int) -> Flags:
    ticks = block_ticks(period)
    return np.asarray(time // period % ticks * _GOLDEN % 1 < _SAMPLED / ticks)


@dataclass(frozen=True)
class Departure:
    """One tag's, in its own unit."""

    tag: str
    size: float
    rate: float  # a day
    clearness: float  # from 1 up, it is clear
    value: float  # the tag's mean in the last block; NaN if it had no reading
    ends: tuple[float, float]  # of the range that it now moves in


@dataclass
class Drift:
    """What has been seen of one reference's tags. Arrays are in its order and its deviations."""

    name: str = stored("name")
    tags: list[str] = stored("tags")
    accepted: Floats = stored("accepted")  # in each tag's own unit
    departure: Floats = stored("departure")
    means: Floats = stored("means")  # (averages, pull and level, tags)
    times: Floats = stored("times")  # that the averages are for
    sums: Floats = stored("sums")  # (pull, level and readings, tags): of the block so far
    rows: int = stored("rows", 0)

    @classmethod
    def new(cls, name: str, tags: list[str], steps: Mapping[str, float], tick: int) -> Self:
        count, known = len(tags), np.array([steps.get(tag, 0.0) for tag in tags])
        means, times = np.zeros((3, 2, count)), np.full(3, float(tick))
        return cls(name, tags, -known, np.zeros(count), means, times, np.zeros((3, count)))

    def observe(
        self, reference: Reference, signal: Floats, turn: Floats, steps: Mapping[str, float]
    ) -> None:
        """A tag with no reading is taken to have kept its departure."""
        signal = np.where(reference.columns >= 0, signal[:, reference.columns], np.nan)
        signal -= self._known(steps)
        signal = near(signal, reference.scaler.centre, turn[reference.columns])
        standard = reference.scaler.standardise(signal)
        unworn = standard - self.departure
        pull = reference.pull(unworn) + reference.regimes.mean_precision @ self.departure
        self.sums += [pull.sum(0), zeroed(standard).sum(0), (~np.isnan(standard)).sum(0)]
        self.rows += len(signal)

    def average(self, reference: Reference, middle: int, period: int) -> None:
        if not self.rows:
            return
        pull, level, readings = self.sums
        level = np.where(readings, level / np.maximum(readings, 1), self.means[0, _LEVEL])
        news = np.stack([pull / self.rows, level]) - self.means[0]
        most = _FURTHEST * reference.clear * reference.regimes.mean_precision.diagonal()
        block = self.means[0] + news / max(np.abs(news[_PULL] / most).max(), 1)
        blocks = max(_AVERAGED / (block_ticks(period) * period), _FEWEST_BLOCKS)
        rates = min(self.rows / _SAMPLED, 1) / np.array([blocks, blocks, _SLOWER * blocks])
        self.means += rates[:, None, None] * (np.stack([block, self.means[0], block]) - self.means)
        self.times += rates * ([middle, self.times[0], middle] - self.times)

    def departures(
        self,
        reference: Reference,
        movable: Flags,
        standing: Flags,
        steps: Mapping[str, float],
        tick: int,
    ) -> list[Departure]:
        """Ends the block whose last tick this is."""
        pull, mean = self.means[0]
        self.departure, clearness = reference.departures(pull, mean, movable, standing)
        if not (chosen := np.flatnonzero(self.departure).tolist()):
            self.sums[:], self.rows = 0, 0
            return []
        unit, (now, rates) = reference.scaler.unit, self._course(reference, tick)
        known, (_, level, readings) = self._known(steps), self.sums
        value = (
            level / np.where(readings, readings, np.nan) * unit + reference.scaler.centre + known
        )
        ends = reference.ends + known + (mean - self.departure + now) * unit
        table = np.stack([now * unit, rates * unit * DAY, clearness, value, *ends], 1)
        self.sums[:], self.rows = 0, 0
        return [
            Departure(self.tags[i], size, rate, clear, mean, (low, high))
            for i, (size, rate, clear, mean, low, high) in zip(
                chosen, table[chosen].tolist(), strict=True
            )
            if reference.own[i]
        ]

    def accept(self, reference: Reference, tags: Flags, tick: int) -> None:
        """The averages lag, so they start again from where the tags are now."""
        chosen = np.flatnonzero(self.departure).tolist()
        self.accepted += tags * self._course(reference, tick)[0] * reference.scaler.unit
        for means in self.means:
            offsets = tags * reference.offsets(means[_PULL], chosen)
            means -= [reference.regimes.mean_precision @ offsets, offsets]
        self.departure = self.departure * ~tags
        self.sums[:], self.rows = 0, 0

    def _course(self, reference: Reference, tick: int) -> tuple[Floats, Floats]:
        """The departures at this tick, and their rates.

        The shorter look back follows a new rate sooner, but noise hides a slow one from it.
        """
        chosen = np.flatnonzero(self.departure).tolist()
        gaps = [self.departure - reference.offsets(each, chosen) for each in self.means[1:, _PULL]]
        short, long = np.array(gaps) / np.maximum(self.times[0] - self.times[1:, None], 1)
        telling = np.abs(gaps[0]) > _TELLING * np.maximum(reference.clear, np.abs(self.departure))
        rates = np.where(telling, short, long)
        return self.departure + rates * (tick - self.times[0]), rates

    def _known(self, steps: Mapping[str, float]) -> Floats:
        return np.asarray(self.accepted + [steps.get(tag, 0.0) for tag in self.tags])
