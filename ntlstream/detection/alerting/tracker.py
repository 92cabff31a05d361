"""Turns scores into anomalies, one a fault.

1. The plant is judged without the tags of open anomalies. An anomaly opens at the tick where
   Viterbi decides on "anomalous" for that rest, starts where the undecided stretch began, and takes
   the tags that explain it.
2. Those tags join the newest anomaly instead if they follow closely on it, or if they crept up
   while it was young: a fault spreads. Channels are told, at lengthening intervals.
3. Each anomaly is judged without the tags of the others, and ends at its last anomalous tick once
   Viterbi decides on "normal". It ends as `model_changed` if a new model never agreed with it.
4. A tick with no score decides nothing. Nor can a tick close an anomaly while its leading tag has
   no reading or is stopped: going blind is not recovering.
5. One that lasts for `settle_after` settles, unless it is past a limit or an operator confirmed it.
   So does the last of many like episodes, as it ends.
6. A passed limit has an alert before any of this (limits.py). An anomaly of the same fault takes
   that alert, and does not resolve it while a tag is still out.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from math import isnan

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.detection.alerting.anomaly import Anomaly, closely
from ntlstream.detection.alerting.budget import Spending
from ntlstream.detection.alerting.episodes import ALIKE, Episodes
from ntlstream.detection.alerting.limits import Limits, Standing
from ntlstream.detection.alerting.outcome import Outcome, caused_by, new_alert
from ntlstream.detection.alerting.shifts import Shifts
from ntlstream.detection.alerting.stretch import LOOKS_BACK, Stretch
from ntlstream.detection.alerting.trips import Trips
from ntlstream.detection.alerting.viterbi import AT_REST, SWITCH, Hmm, Viterbi
from ntlstream.detection.ensemble import LIMIT_SCORE
from ntlstream.detection.stored import stored
from ntlstream.records import Resolution, Verdict
from ntlstream.times import HOUR, MINUTE

MOST_OPEN = 6  # an operator cannot take more, and each costs a scoring of every row
CRITICAL = 3.0  # above the level: the score of a fault that is both far out and beyond doubt
_YOUNG = HOUR  # and at least four times as many ticks as "closely"
_ECHOES = 2  # anomalies that one tag may lead beside a standing one; more like them are echoes
_CREEPS = 16  # ticks over which the rest's score is averaged, to tell a creep from a step
_EXPLAIN_EVERY = 16  # ticks, at most, or a minute if that is longer
_FIRST_ROWS = 8  # of an anomaly, in which its tags are sought


@dataclass
class TrackerState:
    """All that is carried from tick to tick."""

    rest: Viterbi = stored("viterbi", Viterbi())
    undecided_since: int = stored("undecided_since", 0)
    peak: float = stored("peak", 0.0)  # of the rest's score since then
    creep: float = stored("creep", 0.0)  # its recent mean before then, while an anomaly is open
    open: list[Anomaly] = stored("open", [])
    episodes: Episodes = stored("episodes", Episodes())
    shifts: Shifts = stored("shifts", Shifts())
    spending: Spending = stored("spending", Spending())
    trips: Trips = stored("trips", Trips())
    limits: Limits = stored("limits", Limits())

    @property
    def alerting(self) -> bool:
        return bool(self.open or self.trips.open or self.limits.standing)

    @property
    def aside(self) -> set[str]:
        return {tag for anomaly in self.open for tag in anomaly.tags} | set(self.shifts.returning)


@dataclass
class Tracker:
    config: Config
    state: TrackerState
    hmm: Hmm
    model: str
    verdicts: Mapping[str, Verdict]
    outcome: Outcome
    until_news: bool = False  # whether it also stops after a row that changes any alert

    def follow(self, stretch: Stretch) -> int:
        """Returns how many rows it took. It stops after one that changes what is set aside."""
        count = self.state.shifts.rows_until_release(stretch)
        if not count:
            self.state.shifts.release(stretch)
        return self._follow(stretch, count or 1)

    def suspend(self, tags: set[str]) -> None:
        """Ends the anomalies that these tags lead. What else is wrong then opens its own."""
        for anomaly in list(self.state.open):
            if tags.intersection(anomaly.alert.tags[:1]) or tags.issuperset(anomaly.tags or [""]):
                self._close(anomaly, "suspended")

    def _follow(self, stretch: Stretch, count: int) -> int:
        state, aside = self.state, self.state.aside
        score = stretch.without(aside).score[:count]
        others = [aside - set(anomaly.tags) for anomaly in state.open]
        own = [self.hmm.ratio(stretch.without(each).score).tolist() for each in others]
        loud = score >= self.hmm.level
        if (quiet := not aside and not state.open) and state.rest.normal and not loud.any():
            return count
        rest = list(
            zip(stretch.ticks, score.tolist(), self.hmm.ratio(score).tolist(), strict=False)
        )
        for row in state.rest.steps_to_decode(loud) if quiet else range(len(score)):
            # While the rest is loud too, the row may show a new fault and not an open one.
            alone, changed = not rest[row][2] > 0, False
            for anomaly, without, ratios in zip(list(state.open), others, own, strict=True):
                changed |= self._continue(anomaly, stretch, without, row, ratios[row], alone)
                if ratios[row] > 0 and (alone or _newly_past_limit(anomaly, stretch, without, row)):
                    changed |= self._update(anomaly, stretch, without, row)
            if self._decode(*rest[row]) and not changed:
                self._open(stretch, row)
                changed = True
            if changed or (self.until_news and self.outcome.alerts):
                return row + 1
        return count

    def _decode(self, tick: int, score: float, ratio: float) -> bool:
        """Whether the rest of the plant is anomalous."""
        state = self.state
        if isnan(score):  # an alert never starts before a gap
            state.rest.log_odds = AT_REST
            return False
        if state.rest.normal:
            state.undecided_since, state.peak = tick, score
        state.rest.advance(ratio)
        state.peak = max(state.peak, score)
        if state.rest.normal:
            state.creep += (score - state.creep) / _CREEPS
        return state.rest.anomalous

    def _open(self, stretch: Stretch, row: int) -> None:
        state, tick, period = self.state, stretch.tick(row), self.config.period
        first = stretch.up_to(row, min((tick - state.undecided_since) // period + 1, _FIRST_ROWS))
        aside, state.rest = state.aside, Viterbi()
        tags = first.culprits(aside)
        if state.shifts.returned(first, tags, self.outcome):
            return
        if (anomaly := self._of_limit(tags, tick) or self._spreading(tags)) is None:
            for standing in state.open:
                for tag in tags[:1]:
                    peaks = [*standing.beside.get(tag, []), state.peak]
                    standing.beside[tag] = sorted(peaks)[-_ECHOES:]
            start = state.undecided_since
            alert = new_alert(self.config, "anomaly", start, tick, self.model)
            anomaly = Anomaly(alert, {}, Viterbi(2 * SWITCH), tick, tick, tick, tick)
            state.open.append(anomaly)
        anomaly.tags |= dict.fromkeys(tags, 0)
        anomaly.untold |= not tags or not anomaly.past_limit.issuperset(tags)
        anomaly.grew_at, state.creep = tick, 0.0
        anomaly.alert = replace(anomaly.alert, peak_score=max(anomaly.alert.peak_score, state.peak))
        known, explainer = anomaly.past_limit, first.explainer(aside)
        # By now a spike shows only in its echoes, so the row where the score rose counts too.
        scores = np.nan_to_num(explainer.found.score)
        for each in sorted({int((scores >= 0.8 * scores.max()).argmax()), first.count - 1}):
            anomaly.explain(explainer, each, period)
        anomaly.limit_at = tick if state.peak >= LIMIT_SCORE else anomaly.limit_at
        self._tell(anomaly, tick, urgent=anomaly.past_limit != known)

    def _of_limit(self, tags: list[str], tick: int) -> Anomaly | None:
        """The anomaly for the alert, if any, that a passed limit of the same fault has raised."""
        state, limits = self.state, self.state.limits
        names = [limits.alert_of[tag] for tag in tags if tag in limits.alert_of]
        if not state.open:
            soon = state.undecided_since - closely(self.config)
            names += [each.alert.id for each in limits.standing if each.grew_at >= soon]
        for name in names:
            if found := [each for each in state.open if each.alert.id == name]:
                return found[0]
            if len(state.open) < MOST_OPEN:
                (taken,) = (each for each in limits.standing if each.alert.id == name)
                limits.standing.remove(taken)
                anomaly = Anomaly(taken.alert, {}, Viterbi(2 * SWITCH), tick, tick, tick, tick)
                anomaly.blames, anomaly.limit_at = taken.blames, tick
                state.open.append(anomaly)
                return anomaly
        return None

    def _spreading(self, tags: list[str]) -> Anomaly | None:
        """The anomaly, if any, that the rest's trouble is a part of."""
        state = self.state
        if not state.open:
            return None
        for standing in state.open:
            peaks = standing.beside.get(next(iter(tags), ""), [])
            if len(peaks) >= _ECHOES and state.peak <= max(peaks) + ALIKE:
                return standing
        newest = max(state.open, key=lambda anomaly: anomaly.grew_at)
        # It doubles with each open anomaly past the second, as so many are more likely one upset.
        soon = closely(self.config) * 2 ** max(len(state.open) - 2, 0)
        crept = state.creep > self.hmm.level / 2
        within = max(_YOUNG, 4 * soon) if crept else soon
        follows = state.undecided_since - newest.grew_at <= within
        return newest if follows or len(state.open) >= MOST_OPEN else None

    def _continue(
        self,
        anomaly: Anomaly,
        stretch: Stretch,
        without: set[str],
        row: int,
        ratio: float,
        alone: bool,
    ) -> bool:
        """Decodes one row. Returns whether its tags or the baseline changed."""
        if isnan(ratio):
            return False
        anomaly.viterbi.advance(ratio)
        blind = _is_blind(anomaly, stretch, row)
        anomaly.watched += 0 if blind else self.config.period
        if anomaly.viterbi.anomalous and ratio > 0 and alone:
            anomaly.last_anomalous, anomaly.by_this_model = stretch.tick(row), True
        if not anomaly.viterbi.normal:
            return False
        if blind:  # it stays open, but the other tags are watched again
            before, anomaly.tags = set(anomaly.tags), {anomaly.alert.tags[0]: 0}
            anomaly.viterbi = Viterbi(2 * SWITCH)
            return before != set(anomaly.tags)
        if self._may_settle(anomaly, stretch.tick(row)) and self.state.episodes.count(
            anomaly, self.config
        ):
            self._settle(anomaly, stretch, without, row)
        else:
            self._close(anomaly, "recovered" if anomaly.by_this_model else "model_changed")
            self.state.spending.spend(anomaly, stretch, self.hmm.level, self.verdicts)
        return True

    def _update(self, anomaly: Anomaly, stretch: Stretch, without: set[str], row: int) -> bool:
        """Takes in a row that is anomalous for its own tags. Returns the same."""
        tick, period, alert = stretch.tick(row), self.config.period, anomaly.alert
        if higher := (score := stretch.without(without).score.item(row)) > alert.peak_score:
            anomaly.alert = self.outcome.alerts[alert.id] = replace(alert, peak_score=score)
        passed = _past_limit(stretch, without, row) if score >= LIMIT_SCORE else set()
        anomaly.limit_at = tick if passed else anomaly.limit_at
        wait = min((tick - alert.detected_at) // 4, max(_EXPLAIN_EVERY * period, MINUTE))
        news = (passed and passed - anomaly.past_limit) or (
            higher and score > 1.5 * alert.peak_score
        )
        if tick - anomaly.explained_at < wait and not news:
            return False
        tags, known, anomaly.explained_at = len(anomaly.tags), anomaly.past_limit, tick
        anomaly.explain(stretch.explainer(without), row, period)
        if anomaly.watched >= self.config.settle_after and self._may_settle(anomaly, tick):
            self._settle(anomaly, stretch, without, row)
            return True
        self._tell(anomaly, tick, urgent=anomaly.past_limit != known)
        return len(anomaly.tags) != tags

    def _may_settle(self, anomaly: Anomaly, tick: int) -> bool:
        if self.state.limits.holds(anomaly.alert):
            return False
        if anomaly.limit_at is not None and tick - anomaly.limit_at < self.config.settle_after:
            return False
        return anomaly.by_this_model and self.verdicts.get(anomaly.alert.id) != "fault"

    def _settle(self, anomaly: Anomaly, stretch: Stretch, without: set[str], row: int) -> None:
        self._close(anomaly, "settled")
        last = stretch.up_to(row, min(anomaly.watched // self.config.period + 1, LOOKS_BACK))
        self.state.shifts.settle(anomaly, last, without, self.outcome)

    def _tell(self, anomaly: Anomaly, tick: int, *, urgent: bool) -> None:
        """Channels hear of a new alert, a passed limit and its turning critical at once."""
        alert = caused_by(anomaly.alert, [*anomaly.tags, *sorted(anomaly.past_limit)], self.config)
        if alert.severity != "critical" and alert.peak_score >= self.hmm.level + CRITICAL:
            alert, urgent = replace(alert, severity="critical"), True
        pause = min(alert.revision, 10) * max(self.hmm.closes_in // 2, 8) * self.config.period
        if urgent or (anomaly.untold and tick - anomaly.told_at >= pause):
            alert, anomaly.told_at, anomaly.untold = self.outcome.tell(alert), tick, False
        anomaly.alert = self.outcome.alerts[alert.id] = alert

    def _close(self, anomaly: Anomaly, why: Resolution) -> None:
        self.state.open.remove(anomaly)
        if self.state.limits.holds(anomaly.alert):
            left = Standing(anomaly.alert, anomaly.grew_at, anomaly.last_anomalous, anomaly.blames)
            self.state.limits.standing.append(left)
        else:
            anomaly.alert = self.outcome.close(anomaly.alert, anomaly.last_anomalous, why)


def _past_limit(stretch: Stretch, aside: set[str], row: int) -> set[str]:
    return set(compress(stretch.rows.tags, stretch.without(aside).past_limit[row]))


def _newly_past_limit(anomaly: Anomaly, stretch: Stretch, aside: set[str], row: int) -> bool:
    return bool((_past_limit(stretch, aside, row) & set(anomaly.tags)) - anomaly.past_limit)


def _is_blind(anomaly: Anomaly, stretch: Stretch, row: int) -> bool:
    leading = anomaly.alert.evidence[:1] if anomaly.by_this_model else ()
    return bool(leading) and stretch.unread(leading[0].tag)[row]
