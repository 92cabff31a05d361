"""The history as the detectors would have seen it live: with residuals that are held out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ntlstream.detection.detector import pooled
from ntlstream.detection.detectors.guards import Guards
from ntlstream.detection.features.baseline import Baseline
from ntlstream.detection.features.kinds import Kind
from ntlstream.detection.features.rare_states import RareStates
from ntlstream.detection.features.residuals import LEVEL, chunks
from ntlstream.detection.features.routines import Routines
from ntlstream.detection.features.switching import Switching
from ntlstream.detection.features.trailing import runs
from ntlstream.detection.profile import Features, Profile
from ntlstream.records import Flags, Floats, Rows, Singles
from ntlstream.times import DAY
from ntlstream.training.history.prepared import History

_LOUD = 4  # times the reach of a tag's level: so far out, it holds any alert open
_CELLS_AT_ONCE = 100_000  # bounds the memory: every cell has many features


@dataclass(frozen=True)
class Replay:
    rows: Rows
    profile: Profile
    guards: Guards
    residuals: Singles  # of every row, under relations that were fitted without its time

    @classmethod
    def fit(cls, history: History, normal: Flags, *, regimes: bool = True) -> Self:
        """Only what is vouched for may blunt a feature: a fault that slipped by is familiar."""
        profile, residuals = Profile.fit(
            history.rows,
            normal,
            history.config,
            history.normal,
            history.steady,
            history.glitchy,
            regimes=regimes,
        )
        guards = Guards.fit(history.rows, normal, profile.kinds, history.config.period)
        replay = cls(history.rows, profile, guards, residuals)
        replay = replay._with_switching(history.usable & ~history.fault)
        vouched = normal & history.vouched
        rare = RareStates.fit(
            history.rows.values, profile.kinds.are(Kind.STATE), normal, vouched, replay._peaks
        )
        replay = replace(replay, profile=replace(replay.profile, rare=rare))
        return replay.covering(vouched & ~rare.lately(history.rows.values).any(1))

    def _peaks(self, chosen: Flags) -> Singles:
        peaks = np.zeros(self.residuals.shape[1:], np.float32)
        for start, last in runs(chosen).tolist():
            for first, end in chunks(start, last + 1, 1024):
                peaks = np.maximum(
                    peaks, np.abs(self.features(first, end).z[first - end :]).max((0, 1))
                )
        return peaks

    def _with_switching(self, counted: Flags) -> Self:
        if not (actuators := self.profile.kinds.are(Kind.STATE)).any():
            return self
        each = (self.features(first, end).loudest[first - end :] for first, end in parts(self.rows))
        loudest = np.sqrt(np.concatenate([squares.max(1) for squares in each]))
        switching = Switching.fit(self.rows.values, actuators, loudest, counted)
        return replace(self, profile=replace(self.profile, switching=switching))

    def covering(self, known_normal: Flags) -> Self:
        sizes = self.profile.sizes.covering(self.residuals, known_normal)
        return replace(self, profile=replace(self.profile, sizes=sizes))

    def with_routines(self, normal: Flags, history: History) -> Self:
        """Once the sizes are final, since those decide what is learned as normal."""
        profile = self.profile
        reach = _LOUD * profile.sizes.reach[-1, LEVEL] * profile.scaler.unit
        loud = profile.scaler.centre + np.stack([-reach, reach])
        days = normal.sum() * history.config.period / DAY
        routines = Routines.fit(self.rows, normal, history.vouched, profile.kinds, loud, days)
        return replace(self, guards=replace(self.guards, routines=routines))

    def features(self, first: int, end: int) -> Features:
        baseline = Baseline.new(len(self.rows.tags))
        return self.profile.features(
            self.rows[:end], end - first, baseline, None, self.residuals[:end]
        )

    def raw_scores(self, evidence: Callable[[Features], Singles]) -> Floats:
        return np.concatenate([pooled(evidence(self.features(*part))) for part in parts(self.rows)])


def parts(rows: Rows) -> Iterator[tuple[int, int]]:
    return chunks(0, len(rows), max(_CELLS_AT_ONCE // len(rows.tags), 512))
