"""Opens, updates and ends the stored health alerts. At most one of a kind is open at a time."""

from collections.abc import Collection
from dataclasses import replace

from ntlstream.config.schema import Config
from ntlstream.daemon.health.findings import Findings
from ntlstream.detection.alerting.outcome import caused_by
from ntlstream.records import Alert
from ntlstream.store import alerts, journal, outbox
from ntlstream.store.database import Database, transaction, writing
from ntlstream.times import HOUR

# A one-off event, such as lost offsets, stays open this long unless it is acknowledged.
INCIDENT_OPEN_FOR = HOUR


def changes(db: Database, config: Config, findings: Findings, now: int) -> list[Alert]:
    """The notices that would bring the stored alerts in line with the findings."""
    notices, kinds = [], set()
    for alert in alerts.firing(db):
        if alert.kind in ("lost_offsets", "damaged_state") and not alert.about:
            found, acknowledged = None, journal.acknowledgement(db, alert)
            over = abs(now - alert.started_at) > INCIDENT_OPEN_FOR or bool(acknowledged)
        else:
            kinds.add(alert.kind)
            found = findings.get(alert.kind)
            over = alert.kind in findings and found is None
        if over:
            notices.append(alerts.ended(alert, now))
        elif found and (added := [each for each in found.about if each not in alert.about]):
            about, revision = (*alert.about, *added), alert.revision + 1
            updated = replace(alert, summary=found.summary, about=about, revision=revision)
            updated = caused_by(updated, updated.tags, config)
            notices.append(replace(updated, severity="critical") if found.critical else updated)
    for kind, found in findings.items():
        if found and kind not in kinds:
            notices.append(found.as_alert(config, kind, now))
    return notices


def store(config: Config, notices: list[Alert], channels: Collection[str]) -> None:
    with writing(config) as db, transaction(db):
        for notice in notices:
            alerts.save(db, notice)
            outbox.queue(db, notice, channels)
