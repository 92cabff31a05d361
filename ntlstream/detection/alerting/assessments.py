"""The assessments of some rows under one baseline, kept so that no row is assessed twice alike."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ntlstream.detection.ensemble import Assessment, Assessor, Ensemble
from ntlstream.detection.features.baseline import Baseline
from ntlstream.records import Flags, Floats, Rows

_LOUD = 0.75  # of the level. Few normal rows reach this, so few are assessed twice


class Assessments:
    """Of the last `count` of the `rows`. A part is so many rows, which `later` ones follow."""

    def __init__(
        self,
        ensemble: Ensemble,
        level: float,
        baseline: Baseline,
        limits: Floats,
        rows: Rows,
        count: int,
    ) -> None:
        self.ensemble, self.level, self.baseline, self.limits = ensemble, level, baseline, limits
        self.rows, self.count = rows, count
        self._under = baseline.effect(ensemble.guards.routines.allowed)
        self._known: dict[frozenset[str], tuple[int, Assessment]] = {}
        self._unmoved: tuple[int, Assessor] | None = None

    def hold_for(self, baseline: Baseline) -> bool:
        effect = baseline.effect(self.ensemble.guards.routines.allowed)
        return baseline is self.baseline and effect == self._under

    @cached_property
    def assessor(self) -> Assessor:
        return Assessor.of(self.ensemble, self.rows, self.count, self.baseline, self.limits)

    def without(self, aside: frozenset[str], later: int, count: int) -> Assessment:
        own, found = self._known.get(aside, (0, None))
        if found is None or not _covers(own, len(found.score), later, count):
            mask = np.array([tag in aside for tag in self.rows.tags]) if aside else None
            own, found = later, self.assessor.part(later, count).without(mask)
            self._excuse(found, later, mask)
            self._known[aside] = own, found
        return found.part(later - own, count)

    def _excuse(self, found: Assessment, later: int, aside: Flags | None) -> None:
        """A row that is just as in training is normal, wherever the baseline has gone since.

        So following a plant, or settling a fault, never makes its old ways of running look wrong.
        A baseline that has hardly moved cannot do that, which saves assessing the rows twice.
        """
        (loud,) = (found.score >= _LOUD * self.level).nonzero()
        if not len(loud) or (np.abs(self.baseline.offset) <= self.ensemble.profile.reach / 2).all():
            return
        if not len(loud := loud[~found.past_limit[loud].any(1)]):
            return
        first, end = int(loud[0]), int(loud[-1]) + 1
        other = self._as_trained(later + len(found.score) - end, end - first).without(aside)
        calm = loud[other.score[loud - first] < np.minimum(found.score[loud], self.level)]
        for name in ("score", "ddcl", "evidence", "guarded") if len(calm) else ():
            getattr(found, name)[calm] = getattr(other, name)[calm - first]

    def _as_trained(self, later: int, count: int) -> Assessor:
        own, assessor = self._unmoved or (0, None)
        if assessor is None or not _covers(own, len(assessor.status), later, count):
            zeros, rows = np.zeros(len(self.rows.tags)), self.rows[: len(self.rows) - later]
            unmoved = replace(self.baseline, offset=zeros, slope=zeros)
            own, assessor = self._unmoved = (
                later,
                Assessor.of(self.ensemble, rows, count, unmoved, None),
            )
        return assessor.part(later - own, count)


def _covers(own_later: int, own_count: int, later: int, count: int) -> bool:
    return own_later <= later and later + count <= own_later + own_count
