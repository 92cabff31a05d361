"""What each channel is still to be told, in order, and what became of the rest."""

from collections.abc import Collection
from typing import Literal

from ntlstream.config.schema import Config
from ntlstream.records import Alert
from ntlstream.store import alerts
from ntlstream.store.database import Database, reading, transaction, writing

Outcome = Literal["accepted", "rejected", "skipped"]


def queue(db: Database, notice: Alert, channels: Collection[str]) -> None:
    """A channel that has left the settings still gets the rest of an alert, should it return."""
    for channel in {*channels, *_following(db, notice)}:
        _insert(db, channel, notice)


def catch_up(db: Database, channels: Collection[str]) -> None:
    """Queues the open alerts for channels that are new, or that rejected them and may be mended."""
    for alert in alerts.firing(db):
        for channel in set(channels) - _following(db, alert):
            _insert(db, channel, alert)


def waiting(db: Database) -> dict[str, int]:
    return dict(db.execute("SELECT channel, count(*) FROM outbox WHERE outcome IS NULL GROUP BY 1"))


def next_notice(config: Config, channel: str) -> tuple[Alert, bool] | None:
    """The oldest notice that waits, and whether the channel already knows of its alert."""
    with reading(config) as db:
        found = db.execute(
            """SELECT alert, EXISTS (
                SELECT 1 FROM outbox AS earlier WHERE earlier.alert_id = outbox.alert_id
                AND earlier.channel = outbox.channel AND earlier.outcome = 'accepted'
            ) FROM outbox WHERE channel = ? AND outcome IS NULL ORDER BY id LIMIT 1""",
            (channel,),
        ).fetchone()
    return None if found is None else (alerts.decode(found[0]), bool(found[1]))


def settle(config: Config, channel: str, notice: Alert, outcome: Outcome) -> None:
    with writing(config) as db, transaction(db):
        db.execute(
            "UPDATE outbox SET outcome = ? WHERE alert_id = ? AND channel = ? AND revision = ?",
            (outcome, notice.id, channel, notice.revision),
        )


def _following(db: Database, alert: Alert) -> set[str]:
    found = db.execute(
        """SELECT channel FROM outbox
        WHERE alert_id = ? AND (outcome IS NULL OR outcome = 'accepted')""",
        (alert.id,),
    )
    return {channel for (channel,) in found}


def _insert(db: Database, channel: str, notice: Alert) -> None:
    db.execute(
        "INSERT OR REPLACE INTO outbox (channel, alert_id, revision, alert) VALUES (?, ?, ?, ?)",
        (channel, notice.id, notice.revision, alerts.encode(notice)),
    )
