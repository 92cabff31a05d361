"""The notices that wait for each channel, in order, and the outcomes of those that no longer do.

Every notice is queued for every channel. Routes and silences are applied as it is taken out, so
the record also says why a channel was not told.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ntlstream.records import Alert, Severity
from ntlstream.store import alert_bytes
from ntlstream.store.concerns import Concern
from ntlstream.store.database import Database
from ntlstream.store.similar import Match
from ntlstream.system.clock import now

Event = Literal["firing", "updated", "reminder", "acknowledged", "resolved"]
Disposition = Literal["accepted", "rejected", "silenced", "unrouted"]


@dataclass(frozen=True)
class Page:
    """One call for attention on one channel. An alert gets another when something new joins it."""

    number: int  # from 1; 0 for one that release 0.1.0 sent
    alert: Alert  # as it was when the page began


@dataclass(frozen=True)
class Notice:
    alert: Alert
    event: Event
    key: str  # the same on every attempt and after a restart, so that a receiver can drop repeats
    queued_at: int = 0
    author: str | None = None  # of an acknowledgement
    tick: int | None = None  # the event time of what it says
    similar: Match | None = None  # the past alert that is most like it
    # These are worked out for one channel, from what it has accepted.
    pages: tuple[Page, ...] = ()  # the oldest first; the notice belongs to the last
    pages_again: bool = False  # it begins that page, in place of the one before
    news: frozenset[Concern] = frozenset()

    @classmethod
    def of(cls, alert: Alert, queued_at: int = 0) -> "Notice":
        tick = max([alert.detected_at, *(item.at for item in alert.evidence)])
        return cls(alert, alert.state, f"{alert.id}-{alert.revision}", queued_at, tick=tick)

    @property
    def page(self) -> Page:
        return self.pages[-1] if self.pages else Page(1, self.alert)


@dataclass(frozen=True)
class Delivery:
    channel: str
    key: str
    event: Event
    outcome: Disposition | None
    queued_at: int
    settled_at: int | None  # when the outcome was recorded
    severity: Severity


@dataclass(frozen=True)
class ChannelTrouble:
    """Why a channel's last attempt failed, and since when it has been failing."""

    since: int
    cause: str
    refused: bool


def queue(db: Database, alert: Alert, channels: Collection[str]) -> None:
    """Queues the alert for `channels`, and for any other that has been or will be told of it.

    So a channel that is taken out of the settings and put back still learns how the alert ended.
    """
    if alert.state == "resolved":
        # One step can pass both the end of maintenance and that of a fault which outlasted it.
        # So a notice that was held back, with none since, is judged once more.
        db.executemany(
            """UPDATE outbox SET outcome = NULL WHERE outcome = 'silenced'
            AND id = (SELECT max(id) FROM outbox WHERE alert_id = ? AND channel = ?)""",
            [(alert.id, channel) for channel in channels],
        )
    involved = db.execute(
        """SELECT channel FROM outbox
        WHERE alert_id = ? AND (outcome IS NULL OR outcome = 'accepted')""",
        (alert.id,),
    )
    for channel in {*channels, *(name for (name,) in involved)}:
        add(db, channel, Notice.of(alert, now()))


def add(db: Database, channel: str, notice: Notice) -> None:
    alert = notice.alert
    db.execute(
        """REPLACE INTO outbox
        (channel, alert_id, key, event, queued_at, author, tick, severity, alert, similar)
        VALUES (?1, ?2, ?3, ?, ?, ?, ?, ?, ?,
            (SELECT similar FROM outbox WHERE channel = ?1 AND alert_id = ?2 AND key = ?3))""",
        (
            *(channel, alert.id, notice.key, notice.event, notice.queued_at),
            *(notice.author, notice.tick, alert.severity, alert_bytes.encode(alert)),
        ),
    )


def waiting(db: Database) -> dict[str, int]:
    """How many notices wait, by channel."""
    return dict(db.execute("SELECT channel, count(*) FROM outbox WHERE outcome IS NULL GROUP BY 1"))


def pending(db: Database, channel: str) -> Iterator[Notice]:
    """The oldest first."""
    found = db.execute(
        """SELECT alert, event, key, queued_at, author, tick FROM outbox
        WHERE channel = ? AND outcome IS NULL ORDER BY id""",
        (channel,),
    )
    return (Notice(alert_bytes.decode(stored), *fields) for stored, *fields in found)


def kept_matches(db: Database, channel: str, alert_id: str) -> dict[str, Match | None]:
    """By key, what each notice that has been attempted named. The oldest first."""
    found = db.execute(
        """SELECT key, similar FROM outbox WHERE alert_id = ? AND channel = ?
        AND similar IS NOT NULL ORDER BY id""",
        (alert_id, channel),
    )
    return {key: json.loads(match) for key, match in found}


def keep_matches(db: Database, channel: str, notices: Sequence[Notice]) -> None:
    """So that a repeat says the same, whatever has been written about the past alert since."""
    db.executemany(
        """UPDATE outbox SET similar = ?
        WHERE alert_id = ? AND channel = ? AND key = ? AND similar IS NULL""",
        [(json.dumps(n.similar), n.alert.id, channel, n.key) for n in notices],
    )


def deliveries(db: Database, alert_id: str, channel: str | None = None) -> list[Delivery]:
    """The oldest first."""
    found = db.execute(
        """SELECT channel, key, event, outcome, queued_at, settled_at, severity FROM outbox
        WHERE alert_id = ? AND channel = coalesce(?, channel) ORDER BY id""",
        (alert_id, channel),
    )
    return [Delivery(*fields) for fields in found]


def told(db: Database, alert_id: str, channel: str) -> list[tuple[int, Alert]]:
    """The open revisions that the channel accepted, with their pages' numbers. The oldest first."""
    found = db.execute(
        """SELECT page, alert FROM outbox WHERE alert_id = ? AND channel = ?
        AND outcome = 'accepted' AND event = 'firing' ORDER BY id""",
        (alert_id, channel),
    )
    return [(page, alert_bytes.decode(stored)) for page, stored in found]


def record_outcome(
    db: Database, channel: str, notices: Sequence[Notice], outcome: Disposition, at: int
) -> None:
    db.executemany(
        """UPDATE outbox SET outcome = ?, settled_at = ?, page = ?
        WHERE alert_id = ? AND channel = ? AND key = ?""",
        [(outcome, at, each.page.number, each.alert.id, channel, each.key) for each in notices],
    )


def troubles(db: Database) -> dict[str, ChannelTrouble]:
    """By channel, for those whose last attempt failed."""
    found = db.execute("SELECT channel, since, cause, refused FROM channel_troubles")
    return {
        name: ChannelTrouble(since, cause, bool(refused)) for name, since, cause, refused in found
    }


def note_trouble(db: Database, channel: str, cause: str, refused: bool) -> None:
    db.execute(
        """INSERT INTO channel_troubles (channel, since, cause, refused) VALUES (?, ?, ?, ?)
        ON CONFLICT (channel) DO UPDATE SET cause = excluded.cause, refused = excluded.refused""",
        (channel, now(), cause, refused),
    )


def end_trouble(db: Database, channel: str) -> None:
    db.execute("DELETE FROM channel_troubles WHERE channel = ?", (channel,))
