"""Every detector at once: from raw rows to one calibrated score a row."""

from dataclasses import dataclass

import numpy as np

from ntlstream.detection.calibration import GUARD_SCORE, Calibration, fuse
from ntlstream.detection.detectors import linear as residuals
from ntlstream.detection.detectors.guards import beyond
from ntlstream.detection.detectors.neural.network import SPAN, Network
from ntlstream.detection.features import uncertainty as doubt
from ntlstream.detection.features.residuals import LAGS, Singles
from ntlstream.detection.profile import CHANNELS, WARM_UP, WINDOW, Profile, status
from ntlstream.records import Codes, Floats, Ints, Rows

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
    members: dict[str, Network]
    voices: dict[str, Voice]  # the linear detector's, then LNT's, then the other members'

    def fused(self, raw: dict[str, Floats]) -> Floats:
        """From the detectors' own scores; one that is left out has no say."""
        calibrated = [self.voices[name].calibration(scores) for name, scores in raw.items()]
        return fuse(np.column_stack(calibrated), np.array([self.voices[n].weight for n in raw]))


class Scoring:
    """Scores one stream of rows.

    A score depends on `WINDOW` rows alone. What is kept here only saves working it out again.
    """

    def __init__(self, ensemble: Ensemble, limits: Floats) -> None:
        self._ensemble, self._limits = ensemble, limits
        self._views = self._inputs = np.empty(
            (0, CHANNELS, len(ensemble.profile.bounds.T)), np.float32
        )
        # The newest calibrated score of each member that has a say.
        self._held = {
            n: np.nan for n in ensemble.members if n == "lnt" or ensemble.voices[n].weight
        }
        self._weights = np.array([ensemble.voices[n].weight for n in (LINEAR, *self._held)])

    def __call__(self, rows: Rows, count: int) -> tuple[Floats, Floats, Codes]:
        """The score, DDCL and status of the last `count` rows, which follow the last call's."""
        size = max(_CELLS_AT_ONCE // len(rows.tags), 128)
        start = max(len(rows) - count - (0 if len(self._views) else WINDOW), 0)
        parts = [
            self._next(rows[max(first - WINDOW, 0) : first + size], min(size, len(rows) - first))
            for first in range(start, len(rows), size)
        ]
        score, ddcl, status = (np.concatenate(each)[-count:] for each in zip(*parts, strict=True))
        return score, ddcl, status

    def _next(self, rows: Rows, count: int) -> tuple[Floats, Floats, Codes]:
        profile, voices = self._ensemble.profile, self._ensemble.voices
        run = profile.usable_run(rows.values[-count - SPAN - LAGS :])[-count:]
        sensed = profile.sense(rows.values, count + doubt.LEAD)
        standard = profile.scaler.standardise(sensed.signal)
        new = profile.look(standard, count)
        views = np.concatenate([self._views, new])
        inputs = np.concatenate([self._inputs, profile.inputs(standard, new)])
        self._views, self._inputs = views[-residuals.LEAD :].copy(), inputs[-SPAN:].copy()

        said = np.empty((count, len(self._weights)))
        said[:, 0] = voices[LINEAR].calibration(profile.residuals.score(views, count))
        ticks = rows.time[-count:] // self._ensemble.period
        for column, name in enumerate(self._held, 1):
            said[:, column], losses = self._say(name, inputs, ticks, run)
            if name == "lnt":
                ddcl = losses
        score = fuse(said, self._weights)
        if (breaches := profile.breaches(rows.values, sensed, self._limits, count)).any():
            score[breaches.any(1)] += GUARD_SCORE
        if (blind := run < WARM_UP).any():
            past = beyond(rows.values[-count:][blind], self._limits).any(1)
            score[blind], ddcl[blind] = np.where(past, GUARD_SCORE, np.nan), np.nan
        return score, ddcl, status(run)

    def _say(self, name: str, inputs: Singles, ticks: Ints, run: Ints) -> tuple[Floats, Floats]:
        """A member's score of each row, and its loss at each hop. Hops count from the epoch."""
        member = self._ensemble.members[name]
        due = ticks % member.hop(self._ensemble.period) == 0
        (samples,) = due.nonzero()
        losses, said = np.full(len(samples), np.nan), np.full(len(samples) + 1, self._held[name])
        if len(samples):
            ready = run[samples] >= member.lead + LAGS
            ready &= (places := samples + len(inputs) - len(ticks)) >= member.lead
            if ready.any():
                losses[ready] = member.assess(inputs, places[ready]).normal
            said[1:] = self._ensemble.voices[name].calibration(member.log_odds(losses))
            self._held[name] = said[-1]
        return said[due.cumsum()], losses
