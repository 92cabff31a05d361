"""Alerts: reading, acknowledging and judging them."""

from typing import Annotated, Literal, TypedDict

from ntlstream.console import chart_data
from ntlstream.console.api.routing import Authored, Call, plant_route, whole_number
from ntlstream.records import Severity, Verdict
from ntlstream.store import alerts, incidents, journal, outbox, verdicts
from ntlstream.store.answers import ActionJson, DescribedAlert, Stamp, stamp
from ntlstream.store.database import reading
from ntlstream.store.overview import described


class Ack(Authored):
    note: str = ""


class Judgement(Authored):
    verdict: Literal["fault", "normal", "unfit"]


class Judged(TypedDict):
    verdict: Verdict


class ListedAlert(DescribedAlert):
    verdict: Verdict | None


class Delivery(TypedDict):
    """One notice to one channel. `outcome` is null while it waits."""

    channel: str
    key: str
    event: outbox.Event
    outcome: outbox.Disposition | None
    queued_at: Stamp
    settled_at: Stamp | None
    severity: Severity


class WholeAlert(DescribedAlert, incidents.Incident):
    journal: list[ActionJson]
    deliveries: list[Delivery]


@plant_route("GET", "/alerts")
def newest(call: Call, limit: Annotated[int, whole_number(10_000)] = 100) -> list[ListedAlert]:
    """The open alerts, then the newest."""
    with reading(call.plant.config) as db:
        judged = verdicts.on_alerts(db)
        found = alerts.newest(db, limit)
        return [
            {**described(db, alert, call.plant.config.zone), "verdict": judged.get(alert.id)}
            for alert in found
        ]


@plant_route("GET", "/alerts/{id}")
def one(call: Call) -> WholeAlert:
    """One alert, with its notes, journal and deliveries."""
    alert = call.alert()
    with reading(call.plant.config) as db:
        return {
            **described(db, alert, call.plant.config.zone),
            **incidents.of(db, alert.id),
            "journal": [each.to_json() for each in journal.entries(db, alert_id=alert.id)],
            "deliveries": list(map(_delivery, outbox.deliveries(db, alert.id))),
        }


@plant_route("GET", "/alerts/{id}/explanation")
def explanation(call: Call) -> chart_data.Explanation:
    """The trends and expected ranges of the alert's tags, thinned for a chart."""
    return chart_data.explanation(call.plant, call.alert())


@plant_route("POST", "/alerts/{id}/ack")
def acknowledge(call: Call, body: Ack) -> ActionJson:
    """Gives the acknowledgement that stands, which may be an earlier one. A note is kept anyway."""
    return journal.acknowledge(call.plant.config, call.alert(), body.author, body.note).to_json()


@plant_route("POST", "/alerts/{id}/verdict")
def judge(call: Call, body: Judgement) -> Judged:
    """Says what the alert was. `normal` accepts a change or a trend."""
    verdicts.judge_alert(call.plant.config, call.alert(), body.verdict, body.author)
    return {"verdict": body.verdict}


def _delivery(each: outbox.Delivery) -> Delivery:
    return Delivery(
        channel=each.channel,
        key=each.key,
        event=each.event,
        outcome=each.outcome,
        queued_at=stamp(each.queued_at),
        settled_at=None if each.settled_at is None else stamp(each.settled_at),
        severity=each.severity,
    )
