"""Silences: for a set time, channels are not told of the alerts that one covers."""

from dataclasses import asdict, dataclass
from typing import Any

from ntlstream.config.routes import is_kind, known_kind, matches
from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Alert
from ntlstream.store import journal
from ntlstream.store.database import Database, transaction, writing
from ntlstream.system.clock import now
from ntlstream.times import DAY, SECOND, format_duration, format_instant
from ntlstream.wording import moment

LONGEST_SILENCE = 30 * DAY


@dataclass(frozen=True)
class Scope:
    """What a silence covers: with nothing set, every alert."""

    alert_id: str | None = None
    kind: str | None = None
    tag: str | None = None

    def covers(self, alert: Alert) -> bool:
        # Of an alert about the plant, only the first tag counts. A tag under repair is also listed
        # in the evidence of faults elsewhere, and those must still page.
        tags = alert.tags if alert.is_health else alert.tags[:1]
        return (
            self.alert_id in (None, alert.id)
            and (self.kind is None or is_kind(alert, self.kind))
            and (self.tag is None or (bool(tags) and all(matches(t, self.tag) for t in tags)))
        )

    def __str__(self) -> str:
        kind = f"{self.kind} " if self.kind else ""
        what = f"alert {self.alert_id}" if self.alert_id else f"all {kind}alerts"
        return f"{what} led by {self.tag}" if self.tag else what


@dataclass(frozen=True)
class Silence:
    id: int
    starts_at: int
    ends_at: int
    author: str
    reason: str
    scope: Scope

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        for name in ("starts_at", "ends_at"):
            fields[name] = format_instant(fields[name] // SECOND * SECOND)
        return fields | {"covers": str(self.scope)}


def create(config: Config, scope: Scope, duration: int, author: str, reason: str) -> Silence:
    if not SECOND <= duration <= LONGEST_SILENCE:
        raise UserError(f"A silence lasts from 1s to {format_duration(LONGEST_SILENCE)}.")
    if not (reason := journal.checked_text(reason, "reason")):
        raise UserError("A silence needs a reason. Say why, for those on the next shift.")
    try:
        known_kind(scope.kind or "anomaly")
    except ValueError as error:
        raise UserError(f"No alert is of that kind: {error}.") from None
    # An empty condition, as from a script's unset variable, must not widen to everything.
    if "" in (scope.kind, scope.tag) or (scope.tag and not journal.checked_text(scope.tag, "tag")):
        raise UserError("The kind or the tag is empty. Fill it in, or leave it out.")
    start, author = now(), journal.checked_text(author, "author")
    fields = (start, start + duration, author, reason)
    with writing(config) as db, transaction(db):
        (number,) = db.execute(
            """INSERT INTO silences (starts_at, ends_at, author, reason, alert_id, kind, tag)
            VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id""",
            (*fields, scope.alert_id, scope.kind, scope.tag),
        ).fetchone()
        until = moment((start + duration) // SECOND * SECOND)
        journal.add(db, author, "silenced", scope.alert_id, f"{scope} until {until} UTC: {reason}")
    return Silence(number, *fields, scope)


def lift(config: Config, number: int, author: str) -> None:
    with writing(config) as db, transaction(db):
        found = next((each for each in in_force(db, now()) if each.id == number), None)
        if found is None:
            raise UserError(f"No silence {number} is in force. `ntlstream status` lists them.")
        db.execute("UPDATE silences SET ends_at = ? WHERE id = ?", (now(), number))
        journal.add(db, author, "lifted a silence", found.scope.alert_id, f"on {found.scope}")


def in_force(db: Database, at: int) -> list[Silence]:
    found = db.execute(
        """SELECT id, starts_at, ends_at, author, reason, alert_id, kind, tag FROM silences
        WHERE starts_at <= ? AND ? < ends_at""",
        (at, at),
    )
    return [Silence(n, start, end, who, why, Scope(*on)) for n, start, end, who, why, *on in found]


def covering(db: Database, alert: Alert, at: int) -> Silence | None:
    return next((each for each in in_force(db, at) if each.scope.covers(alert)), None)
