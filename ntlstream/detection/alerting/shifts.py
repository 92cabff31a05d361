"""Tells of what the baseline has taken in: a step leaves a `change`, and a drift a `trend`.

Either stands until its tags return or an operator accepts it. Neither sets a tag aside: the tags
are watched around their new level.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.detection.alerting.anomaly import Anomaly
from ntlstream.detection.alerting.outcome import Outcome, caused_by, new_alert
from ntlstream.detection.alerting.stretch import Stretch
from ntlstream.detection.features.residuals import BALANCE, LEVEL
from ntlstream.detection.features.sizes import USUAL
from ntlstream.detection.features.trailing import zeroed
from ntlstream.detection.stored import stored
from ntlstream.records import Alert, Evidence, Flags, Floats, Resolution, Verdict
from ntlstream.times import DAY
from ntlstream.wording import numbers

_BACK = 1 / 3  # of its shift, within which a tag has returned
_DRIFTED = 3  # times the reach of a tag's expected range: as a step, that much would have alerted
_WIDER = 1.5  # times its size in training; a tag that is less noisy than this has calmed down
_RETURN_TICKS = 48  # for which a tag that steps back is set aside, since the step itself is odd
_FAR = 4 * USUAL  # sizes. A tag this far out meanwhile has a new fault
_TRENDS_APART = 3  # times `settle_after`, so that a plant that drifts all over gives few alerts
_MOST = 32  # changes or trends that stand at once; the oldest beyond that are taken as accepted


@dataclass
class Shift:
    alert: Alert = stored("alert")
    steps: dict[str, float] = stored("steps")  # how far each tag had moved; 0 if only in manner
    origins: dict[str, float] = stored("origins")  # each tag's offset before


@dataclass
class Shifts:
    standing: list[Shift] = stored("standing", [])
    # The offset from which a tag's drift is counted, and since when. Most tags have none: it is 0.
    reference: dict[str, float] = stored("reference", {})
    near_at: dict[str, int] = stored("near_at", {})  # when a drifting tag was last near it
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
        for column in np.flatnonzero(mask):
            step = float(baseline.offset[column] - before[column])
            self.reference[tags[column]] = self.reference.get(tags[column], 0) + step
        old, tick = anomaly.alert, last.tick(last.count - 1)
        alert = new_alert(last.config, "change", old.started_at, tick, old.model_version)
        evidence = tuple(item for item in old.evidence if item.tag in anomaly.tags) or old.evidence
        steps, origins = (
            {tags[i]: float(each[i]) for i in np.flatnonzero(mask)} for each in (moved, before)
        )
        alert = replace(alert, evidence=evidence, summary=_changed(evidence, steps))
        alert = caused_by(alert, steps, last.config)
        self.standing.append(Shift(outcome.tell(alert), steps, origins))

    def returned(self, first: Stretch, culprits: list[str], outcome: Outcome) -> bool:
        """Whether what looks like a new fault is only a changed tag stepping back."""
        for shift in self.standing[::-1]:
            tag = next(iter(culprits), "")
            if shift.alert.kind != "change" or not (step := shift.steps.get(tag)):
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

    def review(self, last: Stretch, model: str, outcome: Outcome) -> None:
        """After the baseline has moved. `last` holds the newest rows."""
        tags, tick, baseline = last.rows.tags, last.tick(last.count - 1), last.baseline
        for shift in list(self.standing):
            if not self._stands(shift, last):
                if shift.alert.kind == "change":
                    baseline.accepted[:, last.mask(shift.steps)] = np.nan
                    self.reference |= shift.origins
                watched = last.mask(shift.steps).any()
                self._close(shift, tick, "recovered" if watched else "model_changed", outcome)
        drift = baseline.offset - np.array([self.reference.get(tag, 0) for tag in tags])
        far = np.abs(drift) / np.maximum(_DRIFTED * last.ensemble.profile.reach, 1e-300)
        self.near_at = {
            tags[i]: self.near_at.get(tags[i], tick) for i in np.flatnonzero(far > _BACK)
        }
        told = {tag for shift in self.standing for tag in shift.steps}
        far[np.isnan(last.rows.values[-last.count :]).all(0)] = 0  # it has no value to show
        new = [i for i in np.argsort(-far, kind="stable") if far[i] > 1 and tags[i] not in told]
        trends = [each.alert.detected_at for each in self.standing if each.alert.kind == "trend"]
        rested = all(tick - at >= _TRENDS_APART * last.config.settle_after for at in trends)
        if (
            new and rested
        ):  # tags that are well on their way are named now, and raise no alert of their own
            new += [
                i for i in np.flatnonzero((far > 2 * _BACK) & (far <= 1)) if tags[i] not in told
            ]
            self._trend(last, new, drift, model, outcome)
        for shift in self.standing[:-_MOST]:
            self._accept(shift, last.baseline.offset, tags, tick, outcome)

    def accept(
        self,
        verdicts: Mapping[str, Verdict],
        offset: Floats,
        tags: tuple[str, ...],
        tick: int,
        outcome: Outcome,
    ) -> None:
        for shift in list(self.standing):
            if verdicts.get(shift.alert.id) == "normal":
                self._accept(shift, offset, tags, tick, outcome)

    def start_afresh(self, offsets: Mapping[str, float], tick: int, outcome: Outcome) -> None:
        """A new model has learned these offsets. Shifts still count from where they began."""
        for tag, offset in offsets.items():
            self.reference[tag] = self.reference.get(tag, 0) - offset
        self.reference = {tag: value for tag, value in self.reference.items() if value}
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

    def _trend(
        self, last: Stretch, columns: list[int], drift: Floats, model: str, outcome: Outcome
    ) -> None:
        config, tags, tick = last.config, last.rows.tags, last.tick(last.count - 1)
        reach = last.ensemble.profile.reach
        total = sum(abs(drift / np.maximum(reach, 1e-300))[columns])
        evidence = []
        for column in columns:
            tag, values = tags[column], last.without(()).features.signal[-last.count :, column]
            value = float(zeroed(values).sum() / max((values == values).sum(), 1))
            centre, half = value - float(drift[column]), float(reach[column])
            evidence.append(
                Evidence(
                    tag=tag,
                    share=round(float(abs(drift[column]) / half / total), 3),
                    reason="high" if drift[column] > 0 else "low",
                    value=value,
                    expected_low=centre - half,
                    expected_high=centre + half,
                    unit=config.tag(tag).unit,
                    at=tick,
                    moved_at=self.near_at[tag],
                    moved_first=False,
                    averaged_over=last.count * config.period,
                )
            )
        # Its id follows from the tick, as two trends may have begun together.
        alert = new_alert(config, "trend", tick, tick, model)
        summary = _drifted(evidence[0], float(drift[columns[0]]), config)
        alert = replace(
            alert, started_at=evidence[0].moved_at, evidence=tuple(evidence), summary=summary
        )
        steps = {tags[column]: float(drift[column]) for column in columns}
        origins = {tag: self.reference.get(tag, 0) for tag in steps}
        alert = caused_by(alert, steps, config)
        self.standing.append(Shift(outcome.tell(alert), steps, origins))

    def _undo(self, shift: Shift, stretch: Stretch) -> None:
        baseline, mask = stretch.baseline, stretch.mask(shift.steps)
        for column in np.flatnonzero(mask):
            step = shift.steps[tag := stretch.rows.tags[column]]
            baseline.offset[column] -= step
            self.reference[tag] = self.reference.get(tag, 0) - step
        baseline.accepted[:, mask], baseline.widening[:, mask] = np.nan, 1

    def _accept(
        self, shift: Shift, offset: Floats, tags: Collection[str], tick: int, outcome: Outcome
    ) -> None:
        now = dict(zip(tags, offset.tolist(), strict=True))
        self.reference |= {tag: now[tag] for tag in shift.steps if tag in now}
        self._close(shift, tick, "accepted", outcome)

    def _close(self, shift: Shift, tick: int, why: Resolution, outcome: Outcome) -> None:
        self.standing.remove(shift)
        outcome.close(shift.alert, tick, why)


def _amount(value: float, unit: str | None) -> str:
    return f"{numbers(abs(value))[0]} {unit or ''}".strip()


def _changed(evidence: tuple[Evidence, ...], steps: Mapping[str, float]) -> str:
    if not evidence:
        return "The plant has stayed as it was during the alert, and is now watched as it is"
    item = evidence[0]
    if step := steps.get(item.tag):
        way = "higher" if step > 0 else "lower"
        stayed = f"{item.tag} has stayed {_amount(step, item.unit)} {way}"
        return f"{stayed}, and is now watched around that level"
    how = {"frozen": "frozen", "new_state": "in a new state"}.get(item.reason, "unlike its history")
    return f"{item.tag} has stayed {how}, and is now watched as it is"


def _drifted(item: Evidence, drift: float, config: Config) -> str:
    days = max(item.at - item.moved_at, config.settle_after / 8) / DAY
    rate = _amount(drift * (1 - _BACK) / days, item.unit)
    way = "up" if drift > 0 else "down"
    return (
        f"{item.tag} has drifted {way} by {_amount(drift, item.unit)}, lately by about {rate} a day"
    )
