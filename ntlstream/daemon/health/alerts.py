"""Opens and closes the alerts about the monitor itself: one of a kind at a time, by the clock."""

import shutil
from collections.abc import Collection
from dataclasses import replace

from ntlstream.config.schema import Config
from ntlstream.daemon.health.symptoms import Finding, Findings, listed
from ntlstream.records import Alert
from ntlstream.store import alerts, operators, outbox, registry
from ntlstream.store.database import Database, transaction, writing
from ntlstream.system.clock import now
from ntlstream.times import HOUR, MINUTE, SECOND

LOW_DISK, ENOUGH_DISK = 500e6, 750e6  # bytes
FAILING_FOR = 5 * MINUTE
INCIDENT_STANDS = HOUR  # a loss is over at once, but its alert must be there to be seen


def of_the_disk(config: Config) -> Findings:
    free = shutil.disk_usage(config.state_dir).free
    if free < LOW_DISK:
        low = f"The state folder's disk has {free / 1e6:,.0f} MB left. Watching stops at 0."
        return {"low_disk": Finding(low)}
    return {"low_disk": None} if free > ENOUGH_DISK else {}


def of_the_channels(db: Database, channels: Collection[str], started_at: int) -> Findings:
    """The time that the daemon was down is not held against a channel."""
    troubles = {name: each for name, each in outbox.troubles(db).items() if name in channels}
    failing = {
        name: trouble.cause
        for name, trouble in troubles.items()
        if trouble.refused or abs(now() - max(trouble.since, started_at)) >= FAILING_FOR
    }
    if not failing:
        inherited = any(trouble.since < started_at for trouble in troubles.values())
        return {} if inherited else {"channel_failing": None}
    causes = listed(tuple(f"{name} ({cause})" for name, cause in failing.items()))
    return {"channel_failing": Finding(f"Alerts do not get through to {causes}.", tuple(failing))}


def of_the_training(db: Database, failure: str | None) -> Findings:
    """Only a model trained since ends the alert, as a restart forgets the failure."""
    newest = max((entry.added_at for entry in registry.entries(db)), default=0)
    standing = [alert for alert in alerts.firing(db) if alert.kind == "training_failed"]
    if failure is not None:
        return {"training_failed": Finding(f"Training failed, and will be tried again: {failure}")}
    return {"training_failed": None} if standing and newest >= standing[0].started_at else {}


def changes(db: Database, plant: str, findings: Findings) -> list[Alert]:
    """The notices that would bring the stored alerts in line with the findings."""
    notices, at, kinds = [], now(), set()
    for alert in alerts.firing(db):
        if alert.kind in ("lost_offsets", "damaged_state") and not alert.about:
            found, seen = None, operators.acknowledgement(db, alert.id)
            over = abs(at - alert.started_at) > INCIDENT_STANDS or bool(seen)
        else:
            kinds.add(alert.kind)
            found = findings.get(alert.kind)
            over = alert.kind in findings and found is None
        alert = replace(alert, revision=alert.revision + 1)
        if over:
            end = max(at // SECOND * SECOND, alert.started_at)
            notices.append(replace(alert, state="resolved", ended_at=end, resolution="recovered"))
        elif found and (news := [each for each in found.about if each not in alert.about]):
            notices.append(replace(alert, summary=found.summary, about=(*alert.about, *news)))
    for kind, found in findings.items():
        if found and kind not in kinds:
            notices.append(Alert.of_health(plant, kind, at, found.summary, found.about))
    return notices


def store(config: Config, notices: list[Alert], channels: Collection[str]) -> None:
    with writing(config) as db, transaction(db):
        for notice in notices:
            alerts.save(db, notice)
            outbox.queue(db, notice, channels)
