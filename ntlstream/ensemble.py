"""Every detector at once: from raw rows to one calibrated score a row."""

from dataclasses import dataclass

import numpy as np

from ntlstream.detection import profile
from ntlstream.detection.calibration import GUARD_SCORE, Calibration, fuse
from ntlstream.detection.profile import FEATURE_LEAD, WINDOW, Profile
from ntlstream.detection.views import LAGS, Singles
from ntlstream.members import Member
from ntlstream.records import Codes, Floats, Ints, Rows, Status

LINEAR = "linear"
_CELLS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Voice:
    """A detector's say in the score."""

    calibration: Calibration
    weight: float
    recall: float  # of the faults that were injected into held-out time


@dataclass(frozen=True)
class Ensemble:
    period: int
    profile: Profile
    members: dict[str, Member]
    voices: dict[str, Voice]  # the linear detector's, then LNT's, then the other members'

    def score(self, rows: Rows, count: int, limits: Floats) -> tuple[Floats, Floats, Codes]:
        """The score, DDCL and status of the last `count` rows."""
        size = max(_CELLS_AT_ONCE // len(rows.tags), 1024)
        parts = [
            self._score(
                rows[max(first - WINDOW, 0) : first + size], min(size, len(rows) - first), limits
            )
            for first in range(len(rows) - count, len(rows), size)
        ]
        score, ddcl, status = (np.concatenate(each) for each in zip(*parts, strict=True))
        return score, ddcl, status

    def fused(self, raw: dict[str, Floats]) -> Floats:
        """From the detectors' own scores; one that is left out has no say."""
        calibrated = [self.voices[name].calibration(scores) for name, scores in raw.items()]
        return fuse(np.column_stack(calibrated), np.array([self.voices[n].weight for n in raw]))

    def _score(self, rows: Rows, count: int, limits: Floats) -> tuple[Floats, Floats, Codes]:
        run = self.profile.usable_run(rows.values)
        status = profile.status(run[-count:])
        scored = status == Status.OK
        beyond = (rows.values[-count:] < limits[0]) | (rows.values[-count:] > limits[1])
        otherwise = np.where(beyond.any(1), GUARD_SCORE, np.nan)
        if not scored.any():
            return otherwise, np.full(count, np.nan), status

        sensed, needed = self.profile.sense(rows.values), slice(-count - FEATURE_LEAD, None)
        standard = self.profile.scaler.standardise(sensed.signal[needed])
        views = self.profile.look(standard)
        inputs = self.profile.inputs(standard, views)
        ticks = rows.time[needed] // self.period
        ddcl = self._losses(self.members["lnt"], inputs, ticks, run[needed], count)
        raw = {LINEAR: self.profile.residuals.score(views, count)}
        for name, member in self.members.items():
            if name == "lnt":
                raw[name] = member.log_odds(ddcl)
            elif self.voices[name].weight:
                raw[name] = member.log_odds(self._losses(member, inputs, ticks, run[needed], count))
        score = self.fused(raw)
        breached = self.profile.guards.check(sensed, limits, count).any(1)
        score[breached] += GUARD_SCORE
        return np.where(scored, score, otherwise), np.where(scored, ddcl, np.nan), status

    def _losses(
        self, member: Member, inputs: Singles, ticks: Ints, run: Ints, count: int
    ) -> Floats:
        """Each row takes the newest sample on the member's hop, which counts from the epoch."""
        sample = np.arange(len(ticks) - count, len(ticks)) - ticks[-count:] % member.hop(
            self.period
        )
        ready = (sample >= member.lead) & (run[np.maximum(sample, 0)] >= member.lead + LAGS)
        losses = np.full(count, np.nan)
        if ready.any():
            rows, each = np.unique(sample[ready], return_inverse=True)
            losses[ready] = member.assess(inputs, rows)[0][each]
        return losses
