"""Turns scores into alerts, one a region.

1. An alert opens at the tick where Viterbi decides on "anomalous", and starts where the undecided
   stretch began. It ends at the last anomalous tick, once Viterbi decides on "normal".
2. A tick with no score decides nothing. Nor can a tick close an alert while its leading tag has no
   reading: going blind is not recovering.
3. An open alert is explained again every few ticks. A tag that turns out wrong on its own is news,
   and channels are told, at lengthening intervals. So is its turning critical.
4. An alert that a new model has not confirmed closes as `model_changed`.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.detection.alerting.attribution import Suspect
from ntlstream.detection.alerting.viterbi import AT_REST, Decoder, Hmm
from ntlstream.records import Alert, Evidence, Flags, Floats, Rows, Severity
from ntlstream.times import MINUTE

KIND = "anomaly"
CRITICAL_SCORE = 10.0
LISTED = 6  # tags by their share; the newest few that were news come on top of these
_NEWS_LISTED = 3
_LOOK_EVERY = 16  # ticks, at most, or a minute if that is longer
_EARLY = 32  # ticks

Explain = Callable[[int, int], list[Suspect]]  # for so many rows before a row of the batch


@dataclass
class _Blame:
    total: float
    peak: float
    on_its_own: bool
    evidence: Evidence


@dataclass
class _Open:
    alert: Alert
    last_anomalous: int
    looked_at: int
    told_at: int
    confirmed: bool = True
    blames: dict[str, _Blame] = field(default_factory=dict)
    wrong: list[str] = field(default_factory=list)  # tags found wrong on their own, in order
    suspected: list[str] = field(default_factory=list)  # found so once; it takes two looks
    told: int = 0  # how many of those the channels know of
    told_critical: bool = False


@dataclass
class AlertState:
    """All that is carried from tick to tick."""

    decoder: Decoder = field(default_factory=Decoder)
    undecided_since: int = 0
    peak: float = 0.0
    open: _Open | None = None


@dataclass(frozen=True)
class Outcome:
    alerting: Flags
    alerts: dict[str, Alert]  # by id
    notices: list[Alert]


class Tracker:
    def __init__(self, config: Config, state: AlertState) -> None:
        self._config = config
        self.state = state

    def doubt(self) -> None:
        """The model has changed."""
        if self.state.open:
            self.state.open.confirmed = False

    def follow(self, rows: Rows, scores: Floats, hmm: Hmm, explain: Explain, model: str) -> Outcome:
        state, ratios = self.state, hmm.ratio(scores)
        outcome = Outcome(np.zeros(len(rows), bool), {}, [])
        for row in state.decoder.stirred_by(ratios >= 0):
            tick, score, ratio = int(rows.time[row]), float(scores[row]), float(ratios[row])
            if not np.isnan(score) and not (ratio < 0 and self._is_blind(rows, row)):
                self._decode(tick, score, ratio, model)
            elif state.open is None:  # an alert never starts before a gap
                state.decoder.lead = AT_REST
            if (current := state.open) is None:
                continue
            current.alert = _with_severity(current.alert)  # also of one from a 0.1.0 snapshot
            if state.decoder.normal:
                news, state.open = self._close(current), None
            else:
                outcome.alerting[row] = True
                news = ratio > 0 and self._look(current, tick, rows.tags, explain, row, hmm)
            if news:
                current.alert = replace(current.alert, revision=current.alert.revision + 1)
                outcome.notices.append(current.alert)
            outcome.alerts[current.alert.id] = current.alert
        return outcome

    def _decode(self, tick: int, score: float, ratio: float, model: str) -> None:
        state = self.state
        if state.decoder.normal:
            state.undecided_since, state.peak = tick, score
        state.decoder.advance(ratio)
        state.peak = max(state.peak, score)
        if state.decoder.anomalous:
            state.open = state.open or self._opened(tick, model)
            state.open.last_anomalous, state.open.confirmed = tick, True
        if state.open and state.peak > state.open.alert.peak_score:
            state.open.alert = replace(state.open.alert, peak_score=state.peak)

    def _is_blind(self, rows: Rows, row: int) -> bool:
        current = self.state.open
        if current is None or not current.confirmed or not current.alert.evidence:
            return False
        tag = current.alert.evidence[0].tag
        return tag in rows.tags and bool(np.isnan(rows.values[row, rows.tags.index(tag)]))

    def _opened(self, tick: int, model: str) -> _Open:
        plant, start = self._config.plant, self.state.undecided_since
        name = hashlib.sha256(f"{plant}\0{KIND}\0{start}".encode()).hexdigest()[:10]
        alert = Alert(name, plant, KIND, "firing", start, tick, None, 0, (), model, revision=0)
        return _Open(alert, tick, tick - self._config.period, tick)

    def _close(self, current: _Open) -> bool:
        why: Literal["recovered", "model_changed"]
        why = "recovered" if current.confirmed else "model_changed"
        current.alert = replace(
            current.alert, state="resolved", ended_at=current.last_anomalous, resolution=why
        )
        return True

    def _look(
        self, current: _Open, tick: int, tags: tuple[str, ...], explain: Explain, row: int, hmm: Hmm
    ) -> bool:
        """Returns whether channels are to be told."""
        period, alert = self._config.period, current.alert
        since = (tick - current.looked_at) // period
        longest = max(_LOOK_EVERY, MINUTE // period)
        if since < min(max((tick - alert.detected_at) // period // 4, 1), longest):
            return False
        current.looked_at = tick
        if not alert.revision and 0 < (back := (tick - alert.started_at) // period) <= _EARLY:
            for suspect in explain(row, back):  # by now a spike shows only in its echoes
                self._blame(current, tags[suspect.column], suspect, alert.started_at)
        found = {tags[suspect.column]: suspect for suspect in explain(row, 0)}
        for tag, suspect in found.items():
            self._blame(current, tag, suspect, tick)
        alone = [tag for tag, each in found.items() if each.on_its_own and tag not in current.wrong]
        current.wrong += [tag for tag in alone if tag in current.suspected or not alert.revision]
        current.suspected = alone
        current.alert = _with_severity(replace(alert, evidence=_ranked(current)))
        quiet = min(alert.revision, 10) * max(hmm.closes_in // 2, 8) * period
        worse = current.alert.severity == "critical" and not current.told_critical
        wider = len(current.wrong) > current.told and tick - current.told_at >= quiet
        if alert.revision and not worse and not wider:
            return False
        current.told, current.told_at = len(current.wrong), tick
        current.told_critical |= worse
        return True

    def _blame(self, current: _Open, tag: str, suspect: Suspect, tick: int) -> None:
        evidence = evidence_of(suspect, tag, tick, self._config)
        blame = current.blames.setdefault(tag, _Blame(0, 0, False, evidence))
        # What comes late is more often an effect than the cause.
        age = (tick - current.alert.detected_at) / self._config.period
        strength = suspect.strength * _EARLY / max(age, _EARLY)
        blame.total += strength
        if suspect.on_its_own and not blame.on_its_own:  # until now it only echoed another tag
            blame.on_its_own, blame.peak, blame.evidence = True, strength, evidence
        # A clear step up, so that the last bits of a steady score do not pick the tick.
        elif suspect.on_its_own == blame.on_its_own and strength > 1.05 * blame.peak:
            blame.peak = strength
            blame.evidence = replace(evidence, moved_at=blame.evidence.moved_at)


def evidence_of(suspect: Suspect, tag: str, tick: int, config: Config) -> Evidence:
    return Evidence(
        tag=tag,
        share=0,
        reason=suspect.reason,
        value=suspect.value,
        expected_low=suspect.expected_low,
        expected_high=suspect.expected_high,
        unit=config.tags[tag].unit if tag in config.tags else None,
        at=tick,
        moved_at=tick - suspect.strayed_for * config.period,
        moved_first=False,
    )


def _with_severity(alert: Alert) -> Alert:
    clear = alert.peak_score >= CRITICAL_SCORE or any(e.reason == "limit" for e in alert.evidence)
    severity: Severity = "critical" if clear else "warning"
    return alert if severity == alert.severity else replace(alert, severity=severity)


def _ranked(current: _Open) -> tuple[Evidence, ...]:
    ranked = sorted(current.blames.values(), key=lambda blame: -blame.total)
    newest = current.wrong[-_NEWS_LISTED:]
    listed = ranked[:LISTED] + [each for each in ranked[LISTED:] if each.evidence.tag in newest]
    total = sum(blame.total for blame in ranked)
    first = min(listed, key=lambda blame: blame.evidence.moved_at, default=None)
    return tuple(
        replace(blame.evidence, share=round(blame.total / total, 3), moved_first=blame is first)
        for blame in listed
    )
