"""Rows that are judged together under one baseline, with whichever tags set aside."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.detection.alerting.attribution import Explainer
from ntlstream.detection.ensemble import Assessment, Ensemble
from ntlstream.detection.features.baseline import Baseline
from ntlstream.detection.profile import WINDOW
from ntlstream.records import Flags, Floats, Rows, Status

LOOKS_BACK = 128  # rows, at most, that are assessed again when an alert opens or settles
_LOUD = 0.75  # of the level. Few normal rows reach this, so few are assessed twice
_TRIED = 3  # of the loudest tags, as the one that explains the others


@dataclass(frozen=True)
class Stretch:
    """The last `count` of `rows`, which are numbered from 0."""

    config: Config
    ensemble: Ensemble
    level: float
    baseline: Baseline
    limits: Floats
    rows: Rows
    count: int
    _assessed: dict[frozenset[str], Assessment] = field(default_factory=dict)

    def without(self, aside: Collection[str]) -> Assessment:
        if (key := frozenset(aside)) not in self._assessed:
            mask = self.mask(key) if key else None
            found = self.ensemble.assess(self.rows, self.count, self.baseline, self.limits, mask)
            self._assessed[key] = self._excused(found, mask)
        return self._assessed[key]

    def _excused(self, found: Assessment, aside: Flags | None) -> Assessment:
        """A row that is just as in training is normal, wherever the baseline has gone since.

        So following a plant, or settling a fault, never makes its old ways of running look wrong.
        A baseline that has hardly moved cannot do that, which saves assessing the rows twice.
        """
        (loud,) = ((found.score >= _LOUD * self.level) & ~found.past_limit.any(1)).nonzero()
        if not len(loud) or (np.abs(self.baseline.offset) <= self.ensemble.profile.reach / 2).all():
            return found
        first, end = loud[0], loud[-1] + 1
        rows = self.rows[: len(self.rows) - self.count + end]
        zeros = np.zeros(len(rows.tags))
        unmoved = replace(self.baseline, offset=zeros, slope=zeros)
        other = self.ensemble.assess(rows, end - first, unmoved, None, aside)
        calm = loud[other.score[loud - first] < np.minimum(found.score[loud], self.level)]
        for name in ("score", "ddcl", "evidence", "guarded"):
            getattr(found, name)[calm] = getattr(other, name)[calm - first]
        return found

    def explainer(self, aside: Collection[str]) -> Explainer:
        return Explainer(self.config, self.ensemble, self.rows, self.without(aside), self.limits)

    def mask(self, tags: Collection[str]) -> Flags:
        return np.array([tag in tags for tag in self.rows.tags])

    def tick(self, row: int) -> int:
        return int(self.rows.time[row - self.count])

    def up_to(self, row: int, count: int) -> "Stretch":
        """The rows that end with this one, assessed anew under the baseline as it is now."""
        rows = self.rows[: len(self.rows) - self.count + row + 1][-count - WINDOW :]
        return replace(self, rows=rows, count=min(count, len(rows)), _assessed={})

    def departure(self, tags: Collection[str]) -> Floats:
        """(count, tags): how far these tags are from what the rest imply, in their own units."""
        profile, mask = self.ensemble.profile, self.mask(tags)
        departure = np.full((self.count, len(mask)), np.nan)
        if not mask.any():
            return departure
        signal = self.without(()).features.signal
        offsets = self.baseline.at(self.rows.time[-len(signal) :])
        standard = profile.scaler.standardise(signal, offsets)
        departure[:, mask] = profile.residuals.departure(standard, self.count, mask)
        departure[self.without(()).status != Status.OK] = np.nan
        return np.asarray(departure * profile.scaler.unit)

    def culprits(self, aside: Collection[str]) -> list[str]:
        """Tags that explain the rows' high score: with them set aside too, it is below the level.

        A wrong tag upsets every tag that is predicted from it, so the loudest is not always the
        one. Of the loudest few, the first is that whose absence calms the rest most.
        """

        def loudness(tags: list[str]) -> float:
            return float(np.fmax.reduce(self.without([*aside, *tags]).score, initial=0))

        def loudest(tags: list[str], most: int) -> list[str]:
            explainer = self.explainer([*aside, *tags])
            strengths = np.mean([explainer.strengths(row) for row in range(self.count)], 0)
            order = np.argsort(-strengths, kind="stable")[:most]
            return [self.rows.tags[tag] for tag in order if strengths[tag] > strengths.max() / 2]

        # Below half the level all are equally calm, and the loudest wins.
        found = sorted(loudest([], _TRIED), key=lambda tag: max(loudness([tag]), self.level / 2))[
            :1
        ]
        while loudness(found) >= self.level and (more := loudest(found, len(found))):
            found += more
        return found
