"""Every alert, in its latest state."""

import json
from dataclasses import replace

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Alert
from ntlstream.store.alert_bytes import decode, encode
from ntlstream.store.concerns import Concern, concerns
from ntlstream.store.database import Database, reading
from ntlstream.system.clock import now
from ntlstream.times import SECOND


def list_alerts(config: Config) -> list[Alert]:
    """The oldest first."""
    with reading(config) as db:
        found = db.execute("SELECT alert FROM alerts ORDER BY started_at, id")
        return [decode(stored) for (stored,) in found]


def find_alert(config: Config, prefix: str) -> Alert:
    """The one alert whose id starts with `prefix`."""
    found = [alert for alert in list_alerts(config) if prefix and alert.id.startswith(prefix)]
    if not found:
        raise UserError(
            f'No stored alert has an id that starts with "{prefix}". `ntlstream alerts` lists '
            "them. A backtest's alerts are not stored: its report.html explains them."
        )
    if len(found) > 1:
        raise UserError(
            f'{len(found)} alerts have an id that starts with "{prefix}", such as {found[-2].id} '
            f"and {found[-1].id}. Give more of it."
        )
    return found[0]


def firing(db: Database, kind: str | None = None) -> list[Alert]:
    found = db.execute(
        """SELECT alert FROM alerts WHERE state = 'firing' AND kind = coalesce(?, kind)
        ORDER BY started_at""",
        (kind,),
    )
    return [decode(stored) for (stored,) in found]


def by_id(db: Database, alert_id: str) -> Alert | None:
    found = db.execute("SELECT alert FROM alerts WHERE id = ?", (alert_id,)).fetchone()
    return found and decode(found[0])


def newest(db: Database, count: int) -> list[Alert]:
    """The open ones first, their changes and trends last; then the most recently raised."""
    found = db.execute(
        """SELECT alert FROM alerts ORDER BY state = 'firing' DESC,
        state = 'firing' AND kind IN ('change', 'trend'), raised_at DESC, started_at DESC
        LIMIT ?""",
        (count,),
    )
    return [decode(stored) for (stored,) in found]


def anomalies(db: Database, start: int, end: int) -> list[Alert]:
    return during(db, start, end, "anomaly")


def during(db: Database, start: int, end: int, kind: str | None = None) -> list[Alert]:
    """Those that overlap the span, the oldest first."""
    found = db.execute(
        """SELECT alert FROM alerts WHERE kind = coalesce(:kind, kind) AND started_at <= :end
        AND coalesce(ended_at, :end) >= :start ORDER BY started_at, id""",
        {"start": start, "end": end, "kind": kind},
    )
    return [decode(stored) for (stored,) in found]


def arose(db: Database, alert: Alert) -> dict[Concern, int]:
    """When each of its concerns was first stored, by the wall clock."""
    raised_at, times = db.execute(
        "SELECT raised_at, arose FROM alerts WHERE id = ?", (alert.id,)
    ).fetchone()
    known = json.loads(times)
    return {each: known.get(each, raised_at) for each in concerns(alert)}


def save(db: Database, alert: Alert) -> None:
    at = now()
    db.execute(
        """INSERT INTO alerts (id, kind, started_at, ended_at, raised_at, state, alert, arose)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
        SET ended_at = excluded.ended_at, state = excluded.state, alert = excluded.alert,
        arose = json_patch(excluded.arose, arose)""",
        (
            *(alert.id, alert.kind, alert.started_at, alert.ended_at, at, alert.state),
            *(encode(alert), json.dumps(dict.fromkeys(sorted(concerns(alert)), at))),
        ),
    )


def ended(alert: Alert, at: int) -> Alert:
    """The last revision of a health alert."""
    at = max(at // SECOND * SECOND, alert.started_at)
    return replace(
        alert, state="resolved", ended_at=at, resolution="recovered", revision=alert.revision + 1
    )


def of_incident(db: Database, plant: str, kind: str, summary: str) -> tuple[Alert, bool]:
    """The health alert to save for a one-off event, such as lost data, and whether it is new.

    If one of this kind is still open, it gets the new summary, so that repeats raise one alert.
    """
    for alert in firing(db):
        if alert.kind == kind and not alert.about:
            return replace(alert, summary=f"{summary} It has happened more than once."), False
    return Alert.of_health(plant, kind, now(), summary), True
