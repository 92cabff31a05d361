"""Gives each excursion past a limit its alert, so that one fault has one.

An excursion joins the open alert that shows its tag, or one that it follows closely. Failing that,
it opens its own. The tracker takes such an alert over if it finds the same fault, and hands an
anomaly's alert back here if that ends while a tag is still out.
"""

from dataclasses import dataclass, replace

from ntlstream.config.schema import Config
from ntlstream.detection.alerting.anomaly import Anomaly, Blame, closely, ranked
from ntlstream.detection.alerting.excursions import Excursions, Turn
from ntlstream.detection.alerting.outcome import Outcome, caused_by, new_alert
from ntlstream.detection.ensemble import LIMIT_SCORE
from ntlstream.detection.stored import stored
from ntlstream.records import Alert, Resolution


@dataclass
class Standing:
    """An alert that only excursions keep open."""

    alert: Alert = stored("alert")
    grew_at: int = stored("grew_at")  # when a tag last joined
    last_anomalous: int = stored("last_anomalous")
    blames: list[Blame] = stored("blames", [])


@dataclass
class Limits:
    excursions: Excursions = stored("excursions", Excursions())
    alert_of: dict[str, str] = stored("alert_of", {})  # for each tag that is out, its alert's id
    standing: list[Standing] = stored("standing", [])

    def holds(self, alert: Alert) -> bool:
        return alert.id in self.alert_of.values()

    def turn(
        self,
        turn: Turn,
        anomalies: list[Anomaly],
        config: Config,
        model: str | None,
        outcome: Outcome,
    ) -> None:
        if turn.excursion.open:
            self._begin(turn, anomalies, config, model, outcome)
            return
        worst, last = turn.excursion.worst, turn.excursion.last
        name = self.alert_of.pop(worst.tag)
        for anomaly in anomalies:
            if anomaly.alert.id == name:
                anomaly.limit_at = max(anomaly.limit_at or 0, turn.excursion.past_at)
        for each in self.standing:
            if each.alert.id == name:
                each.last_anomalous = max(each.last_anomalous, last)
                evidence = tuple(
                    replace(item, value=worst.value, at=worst.at) if item.tag == worst.tag else item
                    for item in each.alert.evidence
                )
                each.alert = outcome.alerts[name] = replace(each.alert, evidence=evidence)
        self._close_idle("recovered", outcome)

    def release(self, tags: set[str], why: Resolution, outcome: Outcome) -> None:
        """These tags' limits are no longer checked."""
        self.excursions.forget(tags)
        self.alert_of = {tag: name for tag, name in self.alert_of.items() if tag not in tags}
        self._close_idle(why, outcome)

    def _begin(
        self,
        turn: Turn,
        anomalies: list[Anomaly],
        config: Config,
        model: str | None,
        outcome: Outcome,
    ) -> None:
        worst, tick = turn.excursion.worst, turn.tick
        tag, candidates = worst.tag, list[Anomaly | Standing]([*anomalies, *self.standing])
        own = [each for each in anomalies if tag in each.tags]
        shown = [each for each in candidates if tag in dict(each.alert.causes)]
        close = [each for each in candidates if abs(worst.at - each.grew_at) <= closely(config)]
        if (home := next(iter([*own, *shown, *close[::-1]]), None)) is None:
            apart = f"limit of {tag} at {tick}"
            home = Standing(new_alert(config, "anomaly", worst.at, tick, model, apart), 0, worst.at)
            self.standing.append(home)
        self.alert_of[tag] = home.alert.id
        if isinstance(home, Anomaly):
            home.limit_at = tick
        if any((each.evidence.tag, each.evidence.reason) == (tag, "limit") for each in home.blames):
            return
        home.blames.append(Blame(worst, 0.0, LIMIT_SCORE))
        home.grew_at = home.grew_at if own or shown else max(home.grew_at, worst.at)
        evidence = ranked(home.blames, home.tags if isinstance(home, Anomaly) else ())
        peak = max(home.alert.peak_score, LIMIT_SCORE)
        alert = replace(home.alert, evidence=evidence, severity="critical", peak_score=peak)
        home.alert = outcome.tell(caused_by(alert, [tag], config))

    def _close_idle(self, why: Resolution, outcome: Outcome) -> None:
        for each in [each for each in self.standing if not self.holds(each.alert)]:
            self.standing.remove(each)
            outcome.close(each.alert, each.last_anomalous, why)
