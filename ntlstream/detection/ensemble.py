"""Every detector at once: from raw rows to evidence by tag, and one calibrated score a row."""

from dataclasses import dataclass

import numpy as np

from ntlstream.detection.calibration import Calibration
from ntlstream.detection.detector import Detector, pooled
from ntlstream.detection.detectors.guards import Guards, beyond
from ntlstream.detection.features.baseline import Baseline
from ntlstream.detection.features.references import Reference
from ntlstream.detection.features.running import Stops
from ntlstream.detection.profile import Features, Profile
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
    past_limit: Flags  # (rows, tags)
    score: Floats  # NaN unless the status is OK or a limit is passed
    ddcl: Floats
    status: Codes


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
        features = self.profile.features(rows, count, baseline, aside)
        own = {name: detector.evidence(features) for name, detector in self.detectors.items()}
        guards = self.guards.evidence(features)
        evidence, guarded = fuse(own, self.weights, guards, baseline)
        guarded |= (guards > 0) & ~np.isnan(self.guards.states[0])  # "a new state" says it best
        score, ddcl = self.calibration(pooled(evidence)), pooled(own[LNT])
        status = self.profile.status(rows, count)
        score[status != Status.OK] = ddcl[status != Status.OK] = np.nan
        past = np.zeros(evidence.shape, bool)
        if limits is not None and (past := beyond(rows.values[-count:], limits)).any():
            past &= True if aside is None else ~aside
            if rows.stopped is not None:
                held = beyond(rows.values[-count:], self.stops.limits(limits, rows.tags))
                past &= held | ~rows.stopped[-count:]
            score[past.any(1)] = LIMIT_SCORE
        return Assessment(features, evidence, guarded, past, score, ddcl, status)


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
        mean = np.log1p(np.expm1(np.minimum(mean, _MOST_NATS)) / np.exp(allowance[0]))
        guards = guards - allowance[1]
    return np.maximum(mean, guards), guards > mean
