"""Which channel is told of which alert, and when.

1. Every rule that matches applies. A channel that no rule names gets every alert.
2. An alert that would so reach nobody goes to every channel, unless a rule says `to: []`.
3. A rule with `after` applies only once a concern has gone that long unattended, which is neither
   acknowledged nor silenced. Reminders go on while one is.
4. Silences and maintenance hold back all but endings and acknowledgements. When they end, what is
   open is sent. An update is also held back if all that it adds is silenced.
5. A channel that was told of an alert is told the rest of it, and no other channel is. A concern
   that is new to it pages it again, once its rule's `after` has passed.
6. If the clock is set back, the jump counts as elapsed time: an early page is better than none.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ntlstream.config.routes import Route
from ntlstream.config.schema import Config
from ntlstream.notify.channel import Channel, PeopleChannel
from ntlstream.notify.render import DIGEST_ALERTS
from ntlstream.records import Alert
from ntlstream.store import alerts, history, journal, maintenance, outbox, silences, similar
from ntlstream.store.concerns import Concern, concerns
from ntlstream.store.database import Database
from ntlstream.store.outbox import Delivery, Disposition, Notice, Page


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
        for waiting in outbox.pending(db, self._name):
            notice, alert = self._with_pages(db, waiting), waiting.alert
            first = next(iter(self._accepted(db, alert)), None)
            told = first is not None or alert.id in in_batch
            if skip_reason := self._skip_reason(db, notice, told):
                triage.skipped.append((notice, skip_reason))
                continue
            if first and notice.event == "resolved" and self._too_soon_to_end(db, notice, now):
                continue
            if in_batch and alert.id not in in_batch and len(in_batch) >= most:
                break
            in_batch.add(alert.id)
            event = "updated" if told and notice.event == "firing" else notice.event
            triage.due.append(replace(notice, event=event, similar=self._match(db, notice)))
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
            replace(
                Notice.of(alert),
                event="firing",
                pages=_pages(told),
                similar=[None, *outbox.kept_matches(db, self._name, alert.id).values()][-1],
            )
            for alert in (*alerts.firing(db), *ending)
            if (told := outbox.told(db, alert.id, self._name))
        ]

    def _match(self, db: Database, notice: Notice) -> similar.Match | None:
        if notice.key in (kept := outbox.kept_matches(db, self._name, notice.alert.id)):
            return kept[notice.key]
        return similar.best(db, notice.alert, self._config)

    def _follow_up(
        self, db: Database, alert: Alert, past: list[Delivery], now: int
    ) -> Notice | None:
        notice = Notice.of(alert, now)
        notice = replace(notice, tick=history.newest_tick(db) or notice.tick)
        accepted = [each for each in past if each.outcome == "accepted"]
        # A channel that refused gets another chance at each start, as its settings may be fixed.
        tried = [
            each
            for each in past
            if each.outcome == "accepted"
            or (each.outcome == "rejected" and (each.settled_at or 0) >= self._started_at)
        ]
        untried = notice.key not in {each.key for each in tried}
        if untried and not self._skip_reason(db, self._with_pages(db, notice), bool(accepted)):
            return notice
        if not accepted:
            return None
        if not (unattended := _unattended(db, alert, now)):
            return self._acknowledgement(db, notice, past)
        rules = self._rules(db, alert, now)
        every = min((rule.remind_every for rule in rules if rule.remind_every), default=None)
        if every is None or not self._channel.takes_updates:
            return None
        if min(abs(now - (tried[-1].settled_at or 0)), abs(now - min(unattended.values()))) < every:
            return None
        if maintenance.holds_back(db, alert, notice.tick):
            return None
        count = 1 + sum(each.event == "reminder" for each in past)
        return replace(notice, event="reminder", key=f"{alert.id}-reminder-{count}")

    def _acknowledgement(self, db: Database, notice: Notice, past: list[Delivery]) -> Notice | None:
        """The newest, unless the channel has had it."""
        given = journal.acknowledgements(db, notice.alert.id)
        key = f"{notice.alert.id}-ack" + (f"-{len(given)}" if len(given) > 1 else "")
        if not given or not self._channel.takes_acknowledgements or key in {d.key for d in past}:
            return None
        return replace(notice, event="acknowledged", key=key, author=given[-1][0].author)

    def _with_pages(self, db: Database, notice: Notice) -> Notice:
        """Adds what is new to this channel, and which page the notice belongs to."""
        alert, told = notice.alert, outbox.told(db, notice.alert.id, self._name)
        if notice.event != "firing":
            return replace(notice, pages=_pages(told))
        news = _untold(alert, told) - silences.silenced(db, alert, notice.queued_at)
        if not told:  # what a silence does not cover is named; if that is all, it needs no naming
            return replace(notice, news=frozenset(news if news < concerns(alert) else ()))
        pages, worse = _pages(told), _turns_critical(alert, told)
        if again := bool(news) or (worse and not self._channel.takes_updates):
            pages += (Page(max(pages[-1].number, 1) + 1, alert),)
        return replace(notice, pages=pages, pages_again=again, news=frozenset(news))

    def _skip_reason(self, db: Database, notice: Notice, told: bool) -> Disposition | None:
        """Decided as of the time it was queued, so that a channel's outage changes nothing."""
        alert, at = notice.alert, notice.queued_at
        if notice.event in ("resolved", "acknowledged"):
            return None if told else "unrouted"
        pages = not told or bool(notice.news and rules_for(self._config, alert, self._name))
        if pages and not self._rules(db, alert, at):
            return "unrouted"
        if silences.covering(db, alert, at) or maintenance.holds_back(db, alert, notice.tick):
            return "silenced"
        if notice.event == "firing" and notice.pages and not notice.news:
            earlier = outbox.told(db, alert.id, self._name)
            urgent = _turns_critical(alert, earlier) and _unattended(db, alert, at)
            if _untold(alert, earlier) and not urgent:
                return "silenced"
        return None if not told or notice.pages_again or self._channel.takes_updates else "unrouted"

    def _rules(self, db: Database, alert: Alert, at: int) -> list[Route]:
        waited = abs(at - min(_unattended(db, alert, at).values(), default=at))
        return [rule for rule in rules_for(self._config, alert, self._name) if rule.after <= waited]

    def _accepted(self, db: Database, alert: Alert) -> list[Delivery]:
        past = outbox.deliveries(db, alert.id, self._name)
        return [each for each in past if each.outcome == "accepted"]

    def _too_soon_to_end(self, db: Database, notice: Notice, now: int) -> bool:
        began = Notice.of(notice.page.alert).key
        return any(
            each.key == began and 0 <= now - (each.settled_at or 0) < self._channel.min_open_time
            for each in self._accepted(db, notice.alert)
        )


def _unattended(db: Database, alert: Alert, at: int) -> dict[Concern, int]:
    """The concerns that were neither acknowledged nor silenced then, with when they arose."""
    given = journal.acknowledgements(db, alert.id)
    acknowledged = [covers for action, covers in given if action.at <= at]
    attended = silences.silenced(db, alert, at).union(*acknowledged)
    return {each: since for each, since in alerts.arose(db, alert).items() if each not in attended}


def _untold(alert: Alert, told: list[tuple[int, Alert]]) -> set[Concern]:
    return concerns(alert).difference(*(concerns(each) for _, each in told))


def _turns_critical(alert: Alert, told: list[tuple[int, Alert]]) -> bool:
    return alert.severity == "critical" and all(each.severity != "critical" for _, each in told)


def _pages(told: list[tuple[int, Alert]]) -> tuple[Page, ...]:
    first = dict(reversed(told))
    return tuple(Page(number, first[number]) for number in sorted(first))
