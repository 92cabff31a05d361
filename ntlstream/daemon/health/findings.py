"""What a health check finds, and the checks on the disk, the channels and training."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass, replace

from ntlstream.config.schema import Config
from ntlstream.detection.alerting.outcome import caused_by
from ntlstream.records import Alert
from ntlstream.store import alerts, journal, outbox, refusals, registry
from ntlstream.store.database import Database
from ntlstream.times import MINUTE

LOW_DISK, ENOUGH_DISK = 500e6, 750e6  # bytes; apart, so that the alert does not chatter
FAILING_FOR = 5 * MINUTE
MOST_NAMED = 10  # tags or channels in one message


@dataclass(frozen=True)
class Finding:
    summary: str
    about: tuple[str, ...] = ()  # tags or channels; one that is new updates the open alert
    critical: bool = False  # though its kind is otherwise a warning

    def as_alert(self, config: Config, kind: str, at: int) -> Alert:
        alert = Alert.of_health(config.plant, kind, at, self.summary, self.about)
        alert = caused_by(alert, alert.tags, config)
        return replace(alert, severity="critical") if self.critical else alert


# By kind of alert. None means that all is well, and a missing key that it is not known.
Findings = dict[str, Finding | None]


def listed(names: tuple[str, ...]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def check_disk(config: Config) -> Findings:
    free = shutil.disk_usage(config.state_dir).free
    if free < LOW_DISK:
        low = f"The state folder's disk has {free / 1e6:,.0f} MB left. Watching stops at 0."
        return {"low_disk": Finding(low)}
    return {"low_disk": None} if free > ENOUGH_DISK else {}


def check_channels(db: Database, channels: Collection[str], started_at: int, now: int) -> Findings:
    """A failure is timed from the daemon's start at the earliest, as it tried nothing before."""
    troubles = {name: each for name, each in outbox.troubles(db).items() if name in channels}
    failing = {
        name: trouble.cause
        for name, trouble in troubles.items()
        if trouble.refused or abs(now - max(trouble.since, started_at)) >= FAILING_FOR
    }
    if not failing:
        inherited = any(trouble.since < started_at for trouble in troubles.values())
        return {} if inherited else {"channel_failing": None}
    causes = listed(tuple(f"{name} ({cause})" for name, cause in failing.items()))
    return {"channel_failing": Finding(f"Alerts do not get through to {causes}.", tuple(failing))}


def check_training(db: Database, failure: str | None, upgrading: bool) -> Findings:
    findings, refusal = _check_failure(db, failure, upgrading), refusals.standing(db)
    if refusal and journal.acknowledgement(db, refusal):
        findings[refusals.KIND] = None
    return findings


def _check_failure(db: Database, failure: str | None, upgrading: bool) -> Findings:
    """Only a newer model ends the alert, because `failure` is also None after a restart."""
    newest = max((entry.added_at for entry in registry.entries(db)), default=0)
    firing = alerts.firing(db, "training_failed")
    if failure is not None and upgrading:
        summary = (
            "The plant is not watched, and input waits: its model is from an earlier release, and "
            "training it anew failed. That will be tried again, or `ntlstream train FILE` makes a "
            f"model from a recording. The cause: {failure}"
        )
        return {"training_failed": Finding(summary, ("upgrade",), critical=True)}
    if failure is not None:
        return {"training_failed": Finding(f"Training failed, and will be tried again: {failure}")}
    return {"training_failed": None} if firing and newest >= firing[0].started_at else {}
