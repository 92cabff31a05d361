"""Tells of wear in a `trend`: how far a tag has left its reference, how fast, and where to.

It stands until its tags return, or an operator accepts where they are as their new reference.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from math import isnan

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.detection.alerting.outcome import Outcome, caused_by, new_alert
from ntlstream.detection.alerting.said import Said
from ntlstream.detection.alerting.stretch import Stretch
from ntlstream.detection.ensemble import Ensemble
from ntlstream.detection.features.baseline import block_ticks
from ntlstream.detection.features.drift import Departure, Drift, sampled
from ntlstream.detection.features.references import BACK, smoothed
from ntlstream.detection.stored import stored
from ntlstream.records import Alert, Evidence, Floats, Ints, Resolution
from ntlstream.times import DAY
from ntlstream.wording import amount

_AGAIN = 2  # channels are told again when a departure has grown to so many times
_STEADY = 1000  # days; a rate that would take longer to double the departure is none


@dataclass
class Trend:
    alert: Alert = stored("alert")
    told: dict[str, float] = stored("told")  # each tag's departure


@dataclass
class Wear:
    drifts: list[Drift] = stored("drifts", [])  # one for each of the model's references
    since: int = stored("since", 0)  # when they began
    standing: list[Trend] = stored("standing", [])
    departures: dict[str, list[float]] = stored("departures", {})  # by tag: how far and how fast


@dataclass
class Trends:
    config: Config
    state: Wear
    ensemble: Ensemble
    model: str
    steps: Mapping[str, float]
    outcome: Outcome

    def take_over(self, tags: tuple[str, ...], tick: int) -> None:
        state, kept = self.state, set[str]()
        earlier, state.drifts = {each.name: each for each in state.drifts}, []
        for reference in self.ensemble.references:
            names = [tags[column] if column >= 0 else "" for column in reference.columns.tolist()]
            if drift := earlier.get(reference.name):
                drift.tags = names
                kept.update(compress(names, reference.own))
            state.drifts.append(drift or Drift.new(reference.name, names, self.steps, tick))
        state.since = state.since if kept else tick
        state.departures = {tag: each for tag, each in state.departures.items() if tag in kept}
        for trend in [each for each in state.standing if not kept.intersection(each.told)]:
            self._close(trend, tick, "model_changed")

    def observe(self, stretch: Stretch, signal: Floats, rows: Ints) -> None:
        """Takes these rows of the stretch, with which the `signal` ends."""
        period, rare = self.config.period, self.ensemble.profile.rare
        rows = rows - stretch.count
        rows = rows[sampled(stretch.rows.time[rows], period)]
        if len(rows) and len(rare.actuator):  # no reference has seen those states
            rows = rows[~rare.lately(stretch.rows.values)[rows].any(1)]
        if len(rows):
            signal = smoothed(signal, len(signal) + rows, period)
            for reference, drift in zip(self.ensemble.references, self.state.drifts, strict=True):
                drift.observe(reference, signal, self.ensemble.profile.kinds.turn, self.steps)

    def end_block(self, tick: int) -> None:
        """`tick` is its last."""
        state = self.state
        if not any(drift.rows for drift in state.drifts):
            return
        told = [tag for trend in state.standing for tag in trend.told]
        found = sorted(self._departures(told, tick), key=lambda each: -each.clearness)
        state.departures = {each.tag: [each.size, each.rate] for each in found}
        shown = [each for each in found if not isnan(each.value)]
        for trend in list(state.standing):
            own = [each for each in shown if each.tag in trend.told]
            grown = [each for each in own if abs(each.size) > _AGAIN * abs(trend.told[each.tag])]
            if not any(each.tag in trend.told and each.clearness > BACK for each in found):
                self._close(trend, tick, "recovered")
            elif grown:
                self._tell(trend, list(dict.fromkeys(grown + own)), tick)
        new = [each for each in shown if each.tag not in told and each.clearness >= 1]
        if new and self._rested(tick):
            alert = new_alert(self.config, "trend", tick, tick, self.model)
            state.standing.append(Trend(replace(alert, started_at=self._began(new[0], tick)), {}))
            self._tell(state.standing[-1], new, tick)

    def accept(self, said: Said, tick: int) -> None:
        """Tags that a verdict leaves out keep their references, and get a trend of their own."""
        state = self.state
        for trend in list(state.standing):
            if not (tags := said.accepted(trend.alert, trend.told)):
                continue
            for reference, drift in zip(self.ensemble.references, state.drifts, strict=True):
                drift.accept(reference, np.isin(drift.tags, tags), tick)
            state.departures = {t: d for t, d in state.departures.items() if t not in tags}
            self._close(trend, tick, "accepted")

    def _departures(self, told: list[str], tick: int) -> list[Departure]:
        """What one reference has found is no news to the next."""
        period, kinds = self.config.period, self.ensemble.profile.kinds
        found: dict[str, Departure] = {}
        for reference, drift in zip(self.ensemble.references, self.state.drifts, strict=True):
            drift.average(reference, tick - block_ticks(period) * period // 2, period)
            movable = (kinds.analogue & kinds.judged)[reference.columns] & (reference.columns >= 0)
            known = np.array([tag in told or tag in found for tag in drift.tags])
            for each in drift.departures(reference, movable, known, self.steps, tick):
                if each.tag not in found or each.clearness > found[each.tag].clearness:
                    found[each.tag] = each
        return list(found.values())

    def _rested(self, tick: int) -> bool:
        """The more trends stand, the further apart they come: some plants drift all over."""
        wait = (1 + 2 * len(self.state.standing)) * self.config.settle_after
        return all(tick - each.alert.detected_at >= wait for each in self.state.standing)

    def _began(self, found: Departure, tick: int) -> int:
        """Had it always left at its present rate."""
        days = found.size / found.rate if _is_growing(found) else _STEADY
        return max(
            tick - int(days * DAY) // self.config.period * self.config.period, self.state.since
        )

    def _tell(self, trend: Trend, found: list[Departure], tick: int) -> None:
        config, total = self.config, sum(each.clearness for each in found)
        evidence = []
        for each in found:
            expected = each.value - each.size
            half = abs(each.size) / max(each.clearness, 1.5)
            evidence.append(
                Evidence(
                    tag=each.tag,
                    share=round(each.clearness / total, 3),
                    reason="high" if each.size > 0 else "low",
                    value=each.value,
                    expected_low=expected - half,
                    expected_high=expected + half,
                    unit=config.tag(each.tag).unit,
                    at=tick,
                    moved_at=self._began(each, tick),
                    moved_first=False,
                    averaged_over=block_ticks(config.period) * config.period,
                )
            )
        alert = replace(trend.alert, evidence=tuple(evidence), summary=_summary(found[0], config))
        trend.told |= {each.tag: each.size for each in found}
        trend.alert = self.outcome.tell(caused_by(alert, trend.told, config))

    def _close(self, trend: Trend, tick: int, why: Resolution) -> None:
        self.state.standing.remove(trend)
        self.outcome.close(trend.alert, tick, why)


def _is_growing(found: Departure) -> bool:
    return _STEADY * found.rate * found.size > found.size**2


def _summary(found: Departure, config: Config) -> str:
    own, up = config.tag(found.tag), found.size > 0
    said = (
        f"{found.tag} has drifted {'up' if up else 'down'} by {amount(abs(found.size), own.unit)}"
    )
    if not _is_growing(found):
        return f"{said}, and is no longer moving away"
    said += f", lately by about {amount(abs(found.rate), own.unit)} a day"
    if (limit := own.limits[up]) is None:
        return said
    days = (limit - found.ends[up]) / found.rate
    when = f"in about {days:,.0f} days" if days >= 1.5 else "within a day or so"
    return f"{said}. At that rate it reaches its limit of {amount(limit, own.unit)} {when}"
