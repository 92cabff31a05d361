"""Tells of a step that the baseline has taken in, as a `change`.

It stands until its tags return or an operator accepts it. It sets no tag aside: they are watched
around their new level.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ntlstream.detection.alerting.anomaly import Anomaly
from ntlstream.detection.alerting.outcome import Outcome, caused_by, new_alert
from ntlstream.detection.alerting.said import Said
from ntlstream.detection.alerting.stretch import Stretch
from ntlstream.detection.features.residuals import BALANCE, LEVEL
from ntlstream.detection.features.sizes import USUAL
from ntlstream.detection.stored import stored
from ntlstream.records import Alert, Evidence, Flags, Resolution
from ntlstream.wording import amount

_BACK = 1 / 3  # of its shift, within which a tag has returned
_WIDER = 1.5  # times its size in training; a tag that is less noisy than this has calmed down
_RETURN_TICKS = 48  # for which a tag that steps back is set aside, since the step itself is odd
_FAR = 4 * USUAL  # sizes. A tag this far out meanwhile has a new fault
_MOST = 32  # changes that stand at once; the oldest beyond that are taken as accepted


@dataclass
class Shift:
    alert: Alert = stored("alert")
    steps: dict[str, float] = stored("steps")  # how far each tag had moved; 0 if only in manner
    origins: dict[str, float] = stored("origins")  # each tag's offset before


@dataclass
class Shifts:
    standing: list[Shift] = stored("standing", [])
    stepped: dict[str, float] = stored("stepped", {})  # by tag, in all: this is no wear
    returning: dict[str, int] = stored("returning", {})  # until when

    def settle(self, anomaly: Anomaly, last: Stretch, others: set[str], outcome: Outcome) -> None:
        """Moves the baseline to the anomaly's tags as they are in its `last` rows."""
        baseline, profile, tags = last.baseline, last.ensemble.profile, last.rows.tags
        mask, before = last.mask(anomaly.tags), baseline.offset.copy()
        found = last.without(others)
        lately = last.departure({*anomaly.tags, *others})
        # What comes and goes has no new level.
        movable = mask & profile.kinds.analogue & (anomaly.watched >= last.config.settle_after)
        middle = last.tick(last.count // 2)
        baseline.move(movable, lately, middle, profile.reach, anomaly.watched, last.config.period)
        values = found.features.fresh[-last.count :]
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        guarded = mask & last.ensemble.guards.evidence(found.features).any(0)
        baseline.accepted[:, guarded] = np.stack([4 * low - 3 * high, 4 * high - 3 * low])[
            :, guarded
        ]
        # What an offset does not mend, such as more noise, is taken as the tag's new size.
        z = np.abs(last.up_to(last.count - 1, last.count).without(others).features.z).max(1)
        baseline.widening[:, mask] *= (
            np.maximum(np.quantile(z, 0.9, axis=0) / USUAL, 1)[:, mask] ** 1.5
        )

        moved = baseline.offset - before
        moved[np.abs(moved) <= profile.reach] = 0
        old, tick = anomaly.alert, last.tick(last.count - 1)
        alert = new_alert(last.config, "change", old.started_at, tick, old.model_version)
        evidence = tuple(item for item in old.evidence if item.tag in anomaly.tags) or old.evidence
        steps, origins = (
            {tags[i]: float(each[i]) for i in np.flatnonzero(mask)} for each in (moved, before)
        )
        alert = replace(alert, evidence=evidence, summary=_changed(evidence, steps))
        alert = caused_by(alert, steps, last.config)
        self.standing.append(Shift(outcome.tell(alert), steps, origins))
        self._count(steps, 1)

    def returned(self, first: Stretch, culprits: list[str], outcome: Outcome) -> bool:
        """Whether what looks like a new fault is only a changed tag stepping back."""
        for shift in self.standing[::-1]:
            tag = next(iter(culprits), "")
            if not (step := shift.steps.get(tag)):
                continue
            now = first.departure(shift.steps)[-1, first.rows.tags.index(tag)]
            if abs(now + step) < _BACK * abs(step):
                tick = first.tick(first.count - 1)
                self._undo(shift, first)
                self._close(shift, tick, "recovered", outcome)
                self.returning |= dict.fromkeys(
                    shift.steps, tick + _RETURN_TICKS * first.config.period
                )
                return True
        return False

    def rows_until_release(self, stretch: Stretch) -> int:
        """For so many rows, all tags that have stepped back stay set aside."""
        due = self._due(stretch).any(1) if self.returning else np.zeros(1, bool)
        return int(due.argmax()) if due.any() else stretch.count

    def release(self, stretch: Stretch) -> None:
        """Those that are due in its first row are watched again."""
        due = self._due(stretch)[0]
        self.returning = dict(compress(self.returning.items(), ~due))

    def _due(self, stretch: Stretch) -> Flags:
        """(rows, returning tags): its time is up, or its value itself is far out."""
        found, tags = stretch.without(()), stretch.rows.tags
        due = stretch.rows.time[-stretch.count :, None] > np.array(list(self.returning.values()))
        for place, tag in enumerate(self.returning):
            if tag in tags:
                z = found.features.z[-stretch.count :, 0, [LEVEL, BALANCE], tags.index(tag)]
                due[:, place] |= found.past_limit[:, tags.index(tag)] | (np.abs(z) > _FAR).any(1)
        return np.asarray(due)

    def review(self, last: Stretch, outcome: Outcome) -> None:
        """After the baseline has moved. `last` holds the newest rows."""
        tick = last.tick(last.count - 1)
        for shift in [each for each in self.standing if not self._stands(each, last)]:
            watched = last.mask(shift.steps)
            last.baseline.accepted[:, watched] = np.nan
            self._close(shift, tick, "recovered" if watched.any() else "model_changed", outcome)
        for shift in self.standing[:-_MOST]:
            self._close(shift, tick, "accepted", outcome)

    def accept(self, said: Said, tick: int, outcome: Outcome) -> None:
        """It goes on standing for the tags that a verdict leaves out."""
        for shift in [
            each for each in self.standing if said.verdicts.get(each.alert.id) == "normal"
        ]:
            accepted = said.accepted(shift.alert, shift.steps)
            shift.steps = {tag: step for tag, step in shift.steps.items() if tag not in accepted}
            evidence = tuple(item for item in shift.alert.evidence if item.tag in shift.steps)
            if not evidence:
                self._close(shift, tick, "accepted", outcome)
            elif accepted:
                summary = _changed(evidence, shift.steps)
                shift.alert = outcome.tell(replace(shift.alert, evidence=evidence, summary=summary))

    def start_afresh(self, offsets: Mapping[str, float], tick: int, outcome: Outcome) -> None:
        """A new model has learned these offsets. Changes still count from where they began."""
        for shift in list(self.standing):
            shift.origins = {tag: at - offsets.get(tag, 0) for tag, at in shift.origins.items()}
            if not any(step and tag in offsets for tag, step in shift.steps.items()):
                self._close(shift, tick, "model_changed", outcome)

    def _stands(self, shift: Shift, last: Stretch) -> bool:
        baseline, tags, mask = last.baseline, last.rows.tags, last.mask(shift.steps)
        if any(shift.steps.values()):
            return any(
                abs(baseline.offset[tags.index(tag)] - shift.origins[tag]) > _BACK * abs(step)
                for tag, step in shift.steps.items()
                if step and tag in tags
            )
        if (baseline.widening[:, mask] > _WIDER).any():
            return True
        features = last.without(()).features
        strict = replace(features, baseline=replace(baseline, accepted=baseline.accepted * np.nan))
        unseen = np.isnan(features.fresh[-last.count :, mask]).all(0).any()
        return bool(unseen or last.ensemble.guards.evidence(strict)[:, mask].any())

    def _undo(self, shift: Shift, stretch: Stretch) -> None:
        baseline, mask = stretch.baseline, stretch.mask(shift.steps)
        for column in np.flatnonzero(mask):
            baseline.offset[column] -= shift.steps[stretch.rows.tags[column]]
        baseline.accepted[:, mask], baseline.widening[:, mask] = np.nan, 1

    def _count(self, steps: Mapping[str, float], way: int) -> None:
        for tag in filter(steps.get, steps):
            self.stepped[tag] = self.stepped.get(tag, 0) + way * steps[tag]

    def _close(self, shift: Shift, tick: int, why: Resolution, outcome: Outcome) -> None:
        self.standing.remove(shift)
        outcome.close(shift.alert, tick, why)
        if why == "recovered":
            self._count(shift.steps, -1)


def _changed(evidence: tuple[Evidence, ...], steps: Mapping[str, float]) -> str:
    if not evidence:
        return "The plant has stayed as it was during the alert, and is now watched as it is"
    item = evidence[0]
    if step := steps.get(item.tag):
        way = "higher" if step > 0 else "lower"
        stayed = f"{item.tag} has stayed {amount(abs(step), item.unit)} {way}"
        return f"{stayed}, and is now watched around that level"
    how = {"frozen": "frozen", "new_state": "in a new state"}.get(item.reason, "unlike its history")
    return f"{item.tag} has stayed {how}, and is now watched as it is"
