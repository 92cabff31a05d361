"""Every detector at once: from raw rows to evidence by tag, and one calibrated score a row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.detection.calibration import Calibration
from ntlstream.detection.detector import Detector, pooled
from ntlstream.detection.detectors.guards import Guards, beyond
from ntlstream.detection.features.baseline import Baseline
from ntlstream.detection.features.references import Reference
from ntlstream.detection.features.running import Stops
from ntlstream.detection.profile import Features, Profile, Window
from ntlstream.records import Codes, Flags, Floats, Rows, Singles, Status

LINEAR, GUARDS, LNT = "linear", "guards", "lnt"
# A network that has seen little history is sure of anything odd. So its evidence counts only up to
# this many times the linear detector's, which cuts false alarms on SKAB's short histories fourfold.
_MOST_OF_LINEAR = 5.0
_MOST_NATS = 80  # their odds still fit a 32-bit float
LIMIT_SCORE = 100.0  # above any level: a declared limit is outside the budget


@dataclass(frozen=True)
class Assessment:
    """One entry for each of the rows that were asked for."""

    features: Features
    evidence: Singles  # (rows, tags), in nats
    guarded: Flags  # (rows, tags): where a guard gave that evidence
    by_rule: Singles  # (rows, rules, tags): the guards' evidence, also of tags that are set aside
    past_limit: Flags  # (rows, tags)
    score: Floats  # NaN unless the status is OK or a limit is passed
    ddcl: Floats
    status: Codes

    def part(self, later: int, count: int) -> Self:
        """For the `count` rows that so many `later` ones follow."""
        if count == len(self.score):
            return self
        own = slice(len(self.score) - later - count, len(self.score) - later)
        arrays = (getattr(self, name)[own] for name in self.__match_args__[1:])
        return type(self)(self.features.part(later, count), *arrays)


@dataclass(frozen=True)
class Ensemble:
    period: int
    profile: Profile
    guards: Guards
    detectors: dict[str, Detector]  # those that count, and LNT in any case
    weights: dict[str, float]
    calibration: Calibration
    references: tuple[Reference, ...]
    stops: Stops

    def assess(
        self,
        rows: Rows,
        count: int,
        baseline: Baseline,
        limits: Floats | None = None,
        aside: Flags | None = None,
    ) -> Assessment:
        """The last `count` rows. `limits` is (2, tags), NaN where none is set."""
        return Assessor.of(self, rows, count, baseline, limits).without(aside)


@dataclass(frozen=True)
class Assessor:
    """Assesses rows with whichever tags set aside. What those have in common is worked out once."""

    ensemble: Ensemble
    window: Window
    by_rule: Singles
    past_limit: Flags
    status: Codes

    @classmethod
    def of(
        cls, ensemble: Ensemble, rows: Rows, count: int, baseline: Baseline, limits: Floats | None
    ) -> Self:
        window = ensemble.profile.window(rows, count, baseline)
        values = rows.values[-count:]
        past = np.zeros(values.shape, bool)
        if limits is not None and not np.isnan(limits).all():
            past = beyond(values, limits)
            if rows.stopped is not None and past.any():
                held = beyond(values, ensemble.stops.limits(limits, rows.tags))
                past &= held | ~rows.stopped[-count:]
        by_rule = ensemble.guards.by_rule(window).transpose(1, 0, 2)
        return cls(ensemble, window, by_rule, past, ensemble.profile.status(rows, count))

    def part(self, later: int, count: int) -> Self:
        own = slice(len(self.status) - later - count, len(self.status) - later)
        window, by_rule = self.window.part(later, count), self.by_rule[own]
        return type(self)(self.ensemble, window, by_rule, self.past_limit[own], self.status[own])

    def without(self, aside: Flags | None) -> Assessment:
        ensemble, guards, past = self.ensemble, self.by_rule.max(1), self.past_limit
        features = ensemble.profile.features_of(self.window, aside)
        if aside is not None:
            guards, past = guards * ~aside, past & ~aside
        own = {name: detector.evidence(features) for name, detector in ensemble.detectors.items()}
        evidence, guarded = fuse(own, ensemble.weights, guards, features.baseline)
        guarded |= (guards > 0) & ~np.isnan(ensemble.guards.states[0])  # "a new state" says it best
        score, ddcl = ensemble.calibration(pooled(evidence)), pooled(own[LNT])
        unscored = self.status != Status.OK
        score[unscored] = ddcl[unscored] = np.nan
        if past.any():
            score[past.any(1)] = LIMIT_SCORE
        return Assessment(features, evidence, guarded, self.by_rule, past, score, ddcl, self.status)


def fuse(
    own: dict[str, Singles], weights: dict[str, float], guards: Singles, baseline: Baseline
) -> tuple[Singles, Flags]:
    """Each tag's evidence, and whether it is a guard's.

    The detectors are averaged, since what only one of them sees is more often its own quirk. A
    guard sees what they cannot, so it counts alone.
    """
    most = np.float32(_MOST_OF_LINEAR) * own[LINEAR]
    mean = sum(np.float32(weight) * np.minimum(own[name], most) for name, weight in weights.items())
    if baseline.allowance.any():  # it lowers the odds, so that faint evidence keeps its order
        allowance = baseline.allowance.astype(np.float32)
        mean = np.log(1 + (np.exp(np.minimum(mean, _MOST_NATS)) - 1) / np.exp(allowance[0]))
        guards = guards - allowance[1]
    return np.maximum(mean, guards), guards > mean
