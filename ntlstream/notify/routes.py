"""Which channel is told of which alert, and when.

1. Every rule that matches applies. A channel that no rule names gets every alert.
2. An alert that would so reach nobody goes to every channel, unless a rule says `to: []`.
3. A rule with `after` applies only once the alert has gone that long unacknowledged.
4. A silence holds back all but endings and acknowledgements. When it ends, what is open is sent.
5. A channel that was told of an alert is told the rest of it, and no other channel is.
6. If the clock is set back, the jump counts as elapsed time: an early page is better than none.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ntlstream.config.routes import Route
from ntlstream.config.schema import Config
from ntlstream.notify.channel import Channel, PeopleChannel
from ntlstream.notify.render import DIGEST_ALERTS
from ntlstream.records import Alert
from ntlstream.store import alerts, journal, outbox, silences
from ntlstream.store.database import Database
from ntlstream.store.outbox import Delivery, Disposition, Notice


def rules_for(config: Config, alert: Alert, name: str) -> list[Route]:
    matching = [route for route in config.routes if route.matches(alert)]
    unnamed = config.channels.keys() - {each for route in config.routes for each in route.to}
    if name in unnamed or not (matching or unnamed):
        return [Route(to=[name])]
    return [route for route in matching if name in route.to]


def channels_for(config: Config, alert: Alert, unattended: int = 0) -> list[str]:
    """Those that the routes name once the alert has gone unacknowledged for that long."""
    return [
        name
        for name in config.channels
        if any(rule.after <= unattended for rule in rules_for(config, alert, name))
    ]


@dataclass
class Triage:
    due: list[Notice] = field(default_factory=list)
    skipped: list[tuple[Notice, Disposition]] = field(default_factory=list)


class Router:
    """Applies the rules for one channel. Times are on the wall clock."""

    def __init__(self, config: Config, name: str, channel: Channel, started_at: int) -> None:
        self._config = config
        self._name = name
        self._channel = channel
        self._started_at = started_at

    def triage(self, db: Database, now: int) -> Triage:
        """Finds the next notice to send, or for a PeopleChannel as many as fit in a digest."""
        triage, in_batch = Triage(), set[str]()
        most = DIGEST_ALERTS if isinstance(self._channel, PeopleChannel) else 0
        for notice in outbox.pending(db, self._name):
            alert = notice.alert
            first = next(iter(self._accepted(db, alert)), None)
            told = first is not None or alert.id in in_batch
            if skip_reason := self._skip_reason(db, notice, told):
                triage.skipped.append((notice, skip_reason))
                continue
            if first and notice.event == "resolved" and self._too_soon_to_end(first, now):
                continue
            if in_batch and alert.id not in in_batch and len(in_batch) >= most:
                break
            in_batch.add(alert.id)
            event = "updated" if told and notice.event == "firing" else notice.event
            triage.due.append(
                replace(notice, event=event, first_severity=first.severity if first else None)
            )
            if not most:
                break
        return triage

    def follow_ups(self, db: Database, now: int) -> Iterator[Notice]:
        """What has fallen due with no change to an alert: escalations, reminders and the like."""
        for alert in alerts.firing(db):
            past = outbox.deliveries(db, alert.id, self._name)
            if all(each.outcome for each in past) and (
                due := self._follow_up(db, alert, past, now)
            ):
                yield due

    def open_alerts(self, db: Database) -> list[Notice]:
        """The alerts that the channel was sent, and whose ending it has not been sent."""
        ending = [each.alert for each in outbox.pending(db, self._name) if each.event == "resolved"]
        return [
            replace(Notice.of(alert), event="firing", first_severity=accepted[0].severity)
            for alert in (*alerts.firing(db), *ending)
            if (accepted := self._accepted(db, alert))
        ]

    def _follow_up(
        self, db: Database, alert: Alert, past: list[Delivery], now: int
    ) -> Notice | None:
        notice = Notice.of(alert, now)
        accepted = [each for each in past if each.outcome == "accepted"]
        # A channel that refused gets another chance at each start, as its settings may be fixed.
        tried = [
            each
            for each in past
            if each.outcome == "accepted"
            or (each.outcome == "rejected" and (each.settled_at or 0) >= self._started_at)
        ]
        if notice.key not in {each.key for each in tried}:
            return None if self._skip_reason(db, notice, bool(accepted)) else notice
        if not accepted:
            return None
        if ack := journal.acknowledgement(db, alert.id):
            said = any(each.event == "acknowledged" for each in past)
            if said or not self._channel.takes_acknowledgements:
                return None
            return Notice(alert, "acknowledged", f"{alert.id}-ack", now, ack.author)
        rules = self._rules(db, alert, now)
        every = min((rule.remind_every for rule in rules if rule.remind_every), default=None)
        if every is None or abs(now - (tried[-1].settled_at or 0)) < every:
            return None
        if silences.covering(db, alert, now):
            return None
        count = 1 + sum(each.event == "reminder" for each in past)
        return Notice(alert, "reminder", f"{alert.id}-reminder-{count}", now)

    def _skip_reason(self, db: Database, notice: Notice, told: bool) -> Disposition | None:
        """Decided as of the time it was queued, so that a channel's outage changes nothing."""
        if notice.event in ("resolved", "acknowledged"):
            return None if told else "unrouted"
        if not told and not self._rules(db, notice.alert, notice.queued_at):
            return "unrouted"
        return "silenced" if silences.covering(db, notice.alert, notice.queued_at) else None

    def _rules(self, db: Database, alert: Alert, at: int) -> list[Route]:
        acknowledged = journal.acknowledgement(db, alert.id)
        attended = acknowledged is not None and acknowledged.at <= at
        unattended = 0 if attended else abs(at - alerts.raised_at(db, alert))
        rules = rules_for(self._config, alert, self._name)
        return [rule for rule in rules if rule.after <= unattended]

    def _accepted(self, db: Database, alert: Alert) -> list[Delivery]:
        past = outbox.deliveries(db, alert.id, self._name)
        return [each for each in past if each.outcome == "accepted"]

    def _too_soon_to_end(self, first: Delivery, now: int) -> bool:
        return 0 <= now - (first.settled_at or 0) < self._channel.min_open_time
