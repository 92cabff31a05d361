"""What operators do: acknowledgements, silences and verdicts, and the journal of who did what."""

from dataclasses import asdict, dataclass
from typing import Any

from ntlstream.config.routes import is_kind, known_kind, matches
from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Alert, Label, Query, Verdict
from ntlstream.store import verdicts
from ntlstream.store.database import Database, transaction, writing
from ntlstream.system.clock import now
from ntlstream.times import DAY, SECOND, format_duration, format_instant
from ntlstream.wording import moment

LONGEST_SILENCE = 30 * DAY
_LONGEST_TEXT = 500


@dataclass(frozen=True)
class Action:
    id: int
    at: int
    author: str
    action: str
    alert_id: str | None
    detail: str

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"at": format_instant(self.at // SECOND * SECOND)}


@dataclass(frozen=True)
class Scope:
    """What a silence covers: with nothing set, every alert."""

    alert_id: str | None = None
    kind: str | None = None
    tag: str | None = None

    def covers(self, alert: Alert) -> bool:
        # A tag under repair shows far down the evidence of faults elsewhere, which must still page.
        tags = alert.tags[:1] if alert.kind == "anomaly" else alert.tags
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


def acknowledge(config: Config, alert: Alert, author: str, note: str = "") -> Action:
    """Returns the first acknowledgement, which may be somebody else's."""
    with writing(config) as db, transaction(db):
        return acknowledgement(db, alert.id) or record(db, author, "acknowledged", alert.id, note)


def acknowledgement(db: Database, alert_id: str) -> Action | None:
    found = db.execute(
        "SELECT * FROM journal WHERE alert_id = ? AND action = 'acknowledged'", (alert_id,)
    ).fetchone()
    return found and Action(*found)


def silence(config: Config, scope: Scope, duration: int, author: str, reason: str) -> Silence:
    if not SECOND <= duration <= LONGEST_SILENCE:
        raise UserError(f"A silence lasts from 1s to {format_duration(LONGEST_SILENCE)}.")
    if not (reason := _text(reason, "reason")):
        raise UserError("A silence needs a reason. Say why, for those on the next shift.")
    try:
        known_kind(scope.kind or "anomaly")
    except ValueError as error:
        raise UserError(f"No alert is of that kind: {error}.") from None
    # An empty condition, as from a script's unset variable, must not widen to everything.
    if "" in (scope.kind, scope.tag) or (scope.tag and not _text(scope.tag, "tag")):
        raise UserError("The kind or the tag is empty. Fill it in, or leave it out.")
    start, author = now(), _text(author, "author")
    fields = (start, start + duration, author, reason)
    with writing(config) as db, transaction(db):
        (number,) = db.execute(
            "INSERT INTO silences VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            (*fields, scope.alert_id, scope.kind, scope.tag),
        ).fetchone()
        until = moment((start + duration) // SECOND * SECOND)
        record(db, author, "silenced", scope.alert_id, f"{scope} until {until} UTC: {reason}")
    return Silence(number, *fields, scope)


def lift(config: Config, number: int, author: str) -> None:
    with writing(config) as db, transaction(db):
        found = next((each for each in silences(db, now()) if each.id == number), None)
        if found is None:
            raise UserError(f"No silence {number} is in force. `ntlstream status` lists them.")
        db.execute("UPDATE silences SET ends_at = ? WHERE id = ?", (now(), number))
        record(db, author, "lifted a silence", found.scope.alert_id, f"on {found.scope}")


def silences(db: Database, at: int) -> list[Silence]:
    found = db.execute("SELECT * FROM silences WHERE starts_at <= ? AND ? < ends_at", (at, at))
    return [Silence(n, start, end, who, why, Scope(*on)) for n, start, end, who, why, *on in found]


def silence_on(db: Database, alert: Alert, at: int) -> Silence | None:
    return next((each for each in silences(db, at) if each.scope.covers(alert)), None)


def judge_alert(config: Config, alert: Alert, verdict: Verdict, author: str) -> None:
    if alert.kind != "anomaly":
        raise UserError(f"Alert {alert.id} is about the monitor's health, and takes no verdict.")
    author = checked_author(author)
    verdicts.judge_alert(config, alert.id, verdict)
    write_down(config, author, "judged", alert.id, verdict)


def judge_span(config: Config, label: Label, author: str) -> None:
    author = checked_author(author)
    verdicts.judge_span(config, label)
    write_down(config, author, "judged", None, f"{_span(label)}: {label.verdict}")


def judge_window(config: Config, number: int, query: Query, verdict: Verdict, author: str) -> None:
    author = checked_author(author)
    verdicts.answer(config, number, query, verdict)
    write_down(config, author, "judged", None, f"{_span(query)}: {verdict}")


def _span(of: Label | Query) -> str:
    return f"{moment(of.start)} to {moment(of.end)}"


def write_down(config: Config, author: str, action: str, alert_id: str | None, detail: str) -> None:
    with writing(config) as db, transaction(db):
        record(db, author, action, alert_id, detail)


def record(db: Database, author: str, action: str, alert_id: str | None, detail: str) -> Action:
    fields = (now(), checked_author(author), action, alert_id, _text(detail, "note", 4))
    insert = "INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?) RETURNING id"
    return Action(db.execute(insert, fields).fetchone()[0], *fields)


def checked_author(author: str) -> str:
    if not (author := _text(author, "author")):
        raise UserError("The author is empty. Give your name, for the journal.")
    return author


def journal(db: Database, after: int = 0, alert_id: str | None = None) -> list[Action]:
    """The newest 200, oldest first."""
    found = db.execute(
        """SELECT * FROM journal WHERE id > ? AND alert_id IS coalesce(?, alert_id)
        ORDER BY id DESC LIMIT 200""",
        (after, alert_id),
    )
    return [Action(*fields) for fields in found][::-1]


def _text(text: str, what: str, times: int = 1) -> str:
    if len(text) > times * _LONGEST_TEXT:
        raise UserError(f"The {what} is over {times * _LONGEST_TEXT} characters. Shorten it.")
    # A terminal in another encoding gives half surrogate pairs, which SQLite refuses.
    return text.strip().encode(errors="replace").decode()
