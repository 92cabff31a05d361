"""Silences: for a set time, channels are not told of the concerns that one covers."""

import json
from dataclasses import dataclass

from ntlstream.config.routes import is_kind, known_kind, matches
from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Alert
from ntlstream.store import alerts, journal, known_tags
from ntlstream.store.answers import SilenceJson, stamp
from ntlstream.store.concerns import Concern, concerns, name_of
from ntlstream.store.database import Database, transaction, writing
from ntlstream.system.clock import now
from ntlstream.times import DAY, SECOND, format_duration
from ntlstream.wording import zoned

LONGEST_SILENCE = 30 * DAY
_REPEATED_WITHIN = 10 * SECOND


@dataclass(frozen=True)
class Scope:
    """What a silence is given for: with nothing set, every alert."""

    alert_id: str | None = None
    kind: str | None = None
    tag: str | None = None
    area: str | None = None

    def covers(self, alert: Alert) -> bool:
        """Whether a silence that is given now covers this open alert, as far as it has got."""
        # Of an alert about the plant, only the first tag counts. A tag under repair is also listed
        # in the evidence of faults elsewhere, and those must still page.
        tags = alert.tags if alert.is_health else alert.tags[:1]
        return self.alert_id in (None, alert.id) and all(
            self.includes(alert, tag) for tag in tags or [""]
        )

    def includes(self, alert: Alert, tag: str) -> bool:
        """Whether the kind, the tag and the area match, for this one of the alert's tags."""
        areas = dict.fromkeys(alert.tags) | dict(alert.causes)
        area = areas.get(tag)
        return (
            (self.kind is None or is_kind(alert, self.kind))
            and (self.tag is None or (tag in areas and matches(tag, self.tag)))
            and (self.area is None or (area is not None and matches(area, self.area)))
        )

    def __str__(self) -> str:
        kind = f"{self.kind} " if self.kind else ""
        what = f"alert {self.alert_id}" if self.alert_id else f"all {kind}alerts"
        what += f" led by {self.tag}" if self.tag else ""
        return f"{what} in area {self.area}" if self.area else what


@dataclass(frozen=True)
class Silence:
    id: int
    starts_at: int
    ends_at: int
    author: str
    reason: str
    scope: Scope
    given_for: dict[str, list[Concern]]  # by alert: what was open and covered when it was given

    def covered(self, alert: Alert) -> set[Concern]:
        given_for, by_id = self.given_for.get(alert.id, ()), self.scope.alert_id is not None
        return {
            each
            for each in concerns(alert)
            if each in given_for or (not by_id and self.scope.includes(alert, name_of(each)))
        }

    def to_json(self) -> SilenceJson:
        scope = self.scope
        return {
            "id": self.id,
            "starts_at": stamp(self.starts_at),
            "ends_at": stamp(self.ends_at),
            "author": self.author,
            "reason": self.reason,
            "scope": {
                "alert_id": scope.alert_id,
                "kind": scope.kind,
                "tag": scope.tag,
                "area": scope.area,
            },
            "covers": str(scope),
        }


def create(
    config: Config, scope: Scope, duration: int, author: str, reason: str, start: int | None = None
) -> Silence:
    """`duration` counts from `start`, or from now.

    A repeat, as from a second click, gives the silence that is there already.
    """
    if not SECOND <= duration <= LONGEST_SILENCE:
        raise UserError(f"A silence lasts from 1s to {format_duration(LONGEST_SILENCE)}.")
    if not (reason := journal.checked_text(reason, "reason")):
        raise UserError("A silence needs a reason. Say why, for those on the next shift.")
    _check(config, scope)
    given_at, author = now(), journal.checked_text(author, "author")
    start = given_at if start is None else start
    if (end := start + duration) <= given_at:
        ended = zoned(end, config.zone)
        raise UserError(f"That silence would have ended at {ended}. Check when it starts.")
    fields = (max(start, given_at), end, author, reason)
    with writing(config) as db, transaction(db):
        given_for = {a.id: sorted(concerns(a)) for a in alerts.firing(db) if scope.covers(a)}
        for each in not_ended(db, given_at):
            same = (each.scope, each.author, each.reason, each.given_for)
            near = max(abs(each.starts_at - fields[0]), abs(each.ends_at - end)) < _REPEATED_WITHIN
            if near and same == (scope, author, reason, given_for):
                return each
        (number,) = db.execute(
            """INSERT INTO silences
            (starts_at, ends_at, author, reason, alert_id, kind, tag, area, given_for)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id""",
            (*fields, scope.alert_id, scope.kind, scope.tag, scope.area, json.dumps(given_for)),
        ).fetchone()
        planned = f" from {zoned(start, config.zone)}" if start > given_at else ""
        detail = f"{scope}{planned} until {zoned(end, config.zone)}: {reason}"
        journal.add(db, author, "silenced", scope.alert_id, detail)
    return Silence(number, *fields, scope, given_for)


def lift(config: Config, number: int, author: str) -> None:
    with writing(config) as db, transaction(db):
        found = next((each for each in not_ended(db, now()) if each.id == number), None)
        if found is None:
            raise UserError(
                f"No silence {number} is in force or planned. `ntlstream status` lists them."
            )
        db.execute("UPDATE silences SET ends_at = ? WHERE id = ?", (now(), number))
        journal.add(db, author, "lifted a silence", found.scope.alert_id, f"on {found.scope}")


def not_ended(db: Database, at: int) -> list[Silence]:
    """Those in force and those planned."""
    found = db.execute(
        """SELECT id, starts_at, ends_at, author, reason, given_for, alert_id, kind, tag, area
        FROM silences WHERE ? < ends_at ORDER BY starts_at""",
        (at,),
    )
    return [
        Silence(number, start, end, who, why, Scope(*scope), json.loads(given_for))
        for number, start, end, who, why, given_for, *scope in found
    ]


def in_force(db: Database, at: int) -> list[Silence]:
    return [each for each in not_ended(db, at) if each.starts_at <= at]


def silenced(db: Database, alert: Alert, at: int) -> set[Concern]:
    return {concern for each in in_force(db, at) for concern in each.covered(alert)}


def covering(db: Database, alert: Alert, at: int) -> Silence | None:
    """If all of the alert is silenced, the silence that covers most of it."""
    if silenced(db, alert, at) < concerns(alert):
        return None
    return max(in_force(db, at), key=lambda each: len(each.covered(alert)))


def _check(config: Config, scope: Scope) -> None:
    try:
        known_kind(scope.kind or "anomaly")
    except ValueError as error:
        raise UserError(f"No alert is of that kind: {error}.") from None
    # An empty condition, as from a script's unset variable, must not widen to everything.
    for what, given in {"kind": scope.kind, "tag": scope.tag, "area": scope.area}.items():
        if given is not None and not journal.checked_text(given, what):
            raise UserError(f"The {what} is empty. Fill it in, or leave it out.")
    if scope.tag and known_tags.of(config):  # a new plant's tags may be yet to come
        known_tags.check(config, [scope.tag], matches)
    areas = sorted({each.area for each in config.tags.values() if each.area})
    if scope.area and not any(matches(each, scope.area) for each in areas):
        way_out = f"Choose from {', '.join(areas)}" if areas else "Give tags an area in plant.yaml"
        raise UserError(f'No tag is in the area "{scope.area}". {way_out}.')
