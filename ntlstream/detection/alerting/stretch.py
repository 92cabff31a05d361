"""Rows that are judged together under one baseline, with whichever tags set aside."""

from collections.abc import Collection
from typing import Self

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.detection.alerting.assessments import Assessments
from ntlstream.detection.alerting.attribution import Explainer
from ntlstream.detection.ensemble import Assessment
from ntlstream.detection.features.baseline import Baseline
from ntlstream.detection.features.residuals import MEAN_ROWS
from ntlstream.records import Flags, Floats, Status

LOOKS_BACK = 128  # rows, at most, that are assessed again when an alert opens or settles
_TRIED = 3  # of the loudest tags, as the one that explains the others


class Stretch:
    """So many of the assessed rows, which `later` ones follow. They are numbered from 0."""

    def __init__(self, config: Config, assessed: Assessments, later: int, count: int) -> None:
        self.config, self.count, self._assessed, self._later = config, count, assessed, later
        self.ensemble, self.baseline = assessed.ensemble, assessed.baseline
        self.rows = assessed.rows[: len(assessed.rows) - later]  # it ends with them
        self._found: dict[frozenset[str], Assessment] = {}
        self._unread: dict[str, list[bool]] = {}

    @classmethod
    def of(cls, config: Config, assessed: Assessments) -> Self:
        return cls(config, assessed, 0, assessed.count)

    def without(self, aside: Collection[str]) -> Assessment:
        if (key := frozenset(aside)) not in self._found:
            self._found[key] = self._assessed.without(key, self._later, self.count)
        return self._found[key]

    def explainer(self, aside: Collection[str]) -> Explainer:
        return Explainer(
            self.config, self.ensemble, self.rows, self.without(aside), self._assessed.limits
        )

    def mask(self, tags: Collection[str]) -> Flags:
        chosen = set(tags)
        return np.array([tag in chosen for tag in self.rows.tags])

    def tick(self, row: int) -> int:
        return int(self.rows.time.item(row - self.count))

    @property
    def ticks(self) -> list[int]:
        return list(self.rows.time[-self.count :].tolist())

    def unread(self, tag: str) -> list[bool]:
        """The rows where a tag of the model has no reading, or is stopped."""
        if tag not in self._unread:
            rows, own = self.rows[-self.count :], self.mask([tag])
            unread = np.isnan(rows.values[:, own]) | rows.is_stopped[:, own]
            self._unread[tag] = np.asarray(unread.any(1)).tolist()
        return self._unread[tag]

    def up_to(self, row: int, count: int, baseline: Baseline | None = None) -> "Stretch":
        """The rows that end with this one, under the baseline as it is now, or under another."""
        old, later = self._assessed, self._later + self.count - row - 1
        baseline = baseline or self.baseline
        if later + count <= old.count and old.hold_for(baseline):
            return Stretch(self.config, old, later, count)
        rows = old.rows[: len(old.rows) - later]
        new = Assessments(
            old.ensemble, old.level, baseline, old.limits, rows, min(count, len(rows))
        )
        return Stretch.of(self.config, new)

    def departure(self, tags: Collection[str]) -> Floats:
        """(count, tags): how far these tags are from what the rest imply, in their own units."""
        profile, mask = self.ensemble.profile, self.mask(tags)
        departure = np.full((self.count, len(mask)), np.nan)
        if not mask.any():
            return departure
        assessor = self._assessed.assessor.part(self._later, self.count)
        signal = assessor.window.signal[-self.count - MEAN_ROWS :]
        offsets = self.baseline.at(self.rows.time[-len(signal) :])
        standard = profile.scaler.standardise(signal, offsets)
        departure[:, mask] = profile.residuals.departure(standard, self.count, mask)
        departure[assessor.status != Status.OK] = np.nan
        return np.asarray(departure * profile.scaler.unit)

    def culprits(self, aside: Collection[str]) -> list[str]:
        """Tags that explain the rows' high score: with them set aside too, it is below the level.

        A wrong tag upsets every tag that is predicted from it, so the loudest is not always the
        one. Of the loudest few, the first is that whose absence calms the rest most.
        """

        def loudness(tags: list[str]) -> float:
            return float(np.fmax.reduce(self.without([*aside, *tags]).score, initial=0))

        def loudest(tags: list[str], most: int) -> list[str]:
            strengths = self.explainer([*aside, *tags]).strengths(slice(None)).mean(0)
            order = np.argsort(-strengths, kind="stable")[:most]
            return [self.rows.tags[tag] for tag in order[strengths[order] > strengths.max() / 2]]

        level, calmest = self._assessed.level, np.inf
        found: list[str] = []
        for tag in loudest([], _TRIED):
            if (own := loudness([tag])) < calmest:
                found, calmest = [tag], own
            if calmest <= level / 2:  # below that all are equally calm, and the loudest wins
                break
        while loudness(found) >= level and (more := loudest(found, len(found))):
            found += more
        return found
