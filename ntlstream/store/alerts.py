"""Every alert, in its latest state."""

import json
from dataclasses import asdict

import msgspec

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Alert
from ntlstream.store.database import Database, reading


def list_alerts(config: Config) -> list[Alert]:
    """The oldest first."""
    with reading(config) as db:
        found = db.execute("SELECT alert FROM alerts ORDER BY started_at, id")
        return [decode(text) for (text,) in found]


def find_alert(config: Config, prefix: str) -> Alert:
    """By its id, or by enough of its start."""
    found = [alert for alert in list_alerts(config) if alert.id.startswith(prefix)]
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


def firing(db: Database) -> list[Alert]:
    found = db.execute("SELECT alert FROM alerts WHERE state = 'firing' ORDER BY started_at")
    return [decode(text) for (text,) in found]


def save(db: Database, alert: Alert) -> None:
    db.execute(
        "INSERT OR REPLACE INTO alerts VALUES (?, ?, ?, ?)",
        (alert.id, alert.started_at, alert.state, encode(alert)),
    )


def encode(alert: Alert) -> str:
    return json.dumps(asdict(alert))  # unlike msgspec's, this JSON keeps NaN and infinity


def decode(text: str) -> Alert:
    return msgspec.convert(json.loads(text), Alert)
