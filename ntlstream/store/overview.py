"""How a plant is doing, as `status`, the API and the console all tell it."""

from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from ntlstream.config.schema import Config
from ntlstream.records import Alert
from ntlstream.store import alerts, history, operators, outbox
from ntlstream.store.database import Database, reading
from ntlstream.store.locks import is_served
from ntlstream.system.checksums import intact, stamped
from ntlstream.system.clock import now
from ntlstream.times import MINUTE, SECOND, format_instant
from ntlstream.wording import headline

WATCHING = ("ok", "catching_up")
MEANINGS = {
    "ok": "Watching",
    "catching_up": "Working through a backlog",
    "warming_up": "Not watching yet: warming up",
    "waiting_for_data": "Not watching yet: waiting for data",
    "no_model": "Not watching yet: recording history for the first model",
    "stale": "Blind: too many tags have no reading",
    "no_data": "Blind: no data is arriving",
    "cut_off": "Blind: nothing can be read from Kafka",
    "stalled": "Blind: the daemon is stuck, or cannot store",
    "stopped": "Blind: the daemon is not running",
}


@dataclass(frozen=True)
class Lasting:
    """For how many seconds of running each trouble has been seen. The next run counts on."""

    stall: float = 0
    silence: float = 0
    staleness: float | None = None
    missing: dict[str, float] = field(default_factory=dict)  # by tag


@dataclass(frozen=True)
class Vitals:
    """What only the running daemon knows."""

    at: int
    status: str
    model_version: str | None = None
    newest_row: int | None = None
    score: float | None = None
    shadow: bool = False
    sound_until: int = 0  # how long the newest row shows that the plant is watched
    trouble: str | None = None  # why the plant is not watched, where that is known
    lasting: Lasting = field(default_factory=Lasting)


def save_vitals(db: Database, vitals: Vitals) -> None:
    db.execute("REPLACE INTO vitals VALUES (1, ?)", (stamped(msgspec.json.encode(vitals)),))


def stored_vitals(config: Config) -> Vitals:
    """The daemon's last word, which counts only while it runs and keeps speaking."""
    with reading(config) as db:
        found = db.execute("SELECT vitals FROM vitals").fetchone()
    content = found and intact(found[0])
    last = msgspec.json.decode(content, type=Vitals) if content else Vitals(0, "stopped")
    served = is_served(config)
    if served and abs(now() - last.at) < MINUTE:
        return last
    status = "stalled" if served else "stopped"
    return replace(last, at=now(), status=status, score=None, shadow=False, trouble=None)


def overview(config: Config, vitals: Vitals) -> dict[str, Any]:
    with reading(config) as db:
        newest = vitals.newest_row or history.newest_tick(db)
        waiting, troubles = outbox.waiting(db), outbox.troubles(db)
        return {
            "plant": config.plant,
            "status": vitals.status,
            "watching": vitals.status in WATCHING,
            "meaning": ". ".join(filter(None, [MEANINGS[vitals.status], vitals.trouble])),
            "shadow": vitals.shadow,
            "model_version": vitals.model_version,
            "newest_row": newest and format_instant(newest),
            "score": vitals.score,
            "firing": [described(db, alert) for alert in alerts.firing(db)],
            "silences": [each.to_json() for each in operators.silences(db, now())],
            "channels": [
                {"name": name, "type": channel.type, "waiting": waiting.get(name, 0)}
                | _trouble(troubles.get(name))
                for name, channel in config.channels.items()
            ],
        }


def described(db: Database, alert: Alert) -> dict[str, Any]:
    """The alert, with what operators have done about it."""
    acknowledged = operators.acknowledgement(db, alert.id)
    silence = operators.silence_on(db, alert, now()) if alert.state == "firing" else None
    return alert.to_json() | {
        "headline": headline(alert),
        "acknowledged": acknowledged and acknowledged.to_json(),
        "silence": silence and silence.to_json(),
    }


def _trouble(trouble: outbox.Trouble | None) -> dict[str, str | None]:
    if trouble is None:
        return {"failing_since": None, "cause": None}
    since = format_instant(trouble.since // SECOND * SECOND)
    return {"failing_since": since, "cause": trouble.cause}
