"""How a plant is doing, as `status`, the API and the console all show it."""

from datetime import tzinfo
from typing import Any

from ntlstream.config.schema import Config
from ntlstream.records import Alert
from ntlstream.store import (
    alerts,
    first_model,
    history,
    journal,
    maintenance,
    outbox,
    registry,
    rejections,
    silences,
)
from ntlstream.store.database import Database, reading
from ntlstream.store.vitals import Vitals
from ntlstream.system.clock import now
from ntlstream.times import SECOND, format_instant
from ntlstream.wording import headline

SCORING = ("ok", "catching_up")
WATCHING = (*SCORING, "plant_stopped")  # nothing is wrong with the monitor
MEANINGS = {
    "ok": "Watching",
    "catching_up": "Working through a backlog",
    "plant_stopped": "The plant is stopped: nothing is judged until it runs, except limits",
    "warming_up": "Not watching yet: warming up",
    "waiting_for_data": "Not watching yet: waiting for data",
    "no_model": "Not watching yet: recording history for the first model",
    "upgrading": "Not watching yet: input waits while an earlier release's model is trained anew",
    "stale": "Blind: too many tags have no reading",
    "no_data": "Blind: no data is arriving",
    "cut_off": "Blind: nothing can be read from Kafka",
    "stalled": "Blind: the daemon is stuck, or cannot store",
    "stopped": "Blind: the daemon is not running",
}


def overview(config: Config, vitals: Vitals) -> dict[str, Any]:
    with reading(config) as db:
        newest = vitals.newest_row or history.newest_tick(db)
        waiting, troubles = outbox.waiting(db), outbox.troubles(db)
        hold = registry.hold(db)
        wait = first_model.wait(db, config, vitals.rows_needed) if vitals.rows_needed else None
        meaning = [MEANINGS[vitals.status], str(wait or ""), vitals.trouble]
        return {
            "plant": config.plant,
            "status": vitals.status,
            "watching": vitals.status in WATCHING,
            "meaning": ". ".join(filter(None, meaning)),
            "first_model": wait and wait.to_json(),
            "not_scored": rejections.totals(db),
            "shadow": vitals.shadow,
            "model_version": vitals.model_version,
            "hold": hold and hold.to_json(),
            "newest_row": newest and format_instant(newest),
            "score": vitals.score,
            "firing": [described(db, alert, config.zone) for alert in alerts.firing(db)],
            "silences": [
                each.to_json() | {"planned": each.starts_at > now()}
                for each in silences.not_ended(db, now())
            ],
            "maintenance": [
                {"from": format_instant(each.start), "to": format_instant(each.end)}
                | {"planned": each.start > (newest or 0)}
                for each in maintenance.current_and_planned(db)
            ],
            "channels": [
                {"name": name, "type": channel.type, "waiting": waiting.get(name, 0)}
                | _trouble(troubles.get(name))
                for name, channel in config.channels.items()
            ],
        }


def described(db: Database, alert: Alert, zone: tzinfo) -> dict[str, Any]:
    """The alert, with what operators have done about it."""
    acknowledged = journal.acknowledgement(db, alert)
    is_open = alert.state == "firing"
    silence = silences.covering(db, alert, now()) if is_open else None
    return alert.to_json() | {
        "headline": headline(alert, zone),
        "acknowledged": acknowledged and acknowledged.to_json(),
        "silence": silence and silence.to_json(),
        "in_maintenance": is_open and maintenance.holds_back(db, alert, history.newest_tick(db)),
    }


def _trouble(trouble: outbox.ChannelTrouble | None) -> dict[str, str | None]:
    if trouble is None:
        return {"failing_since": None, "cause": None}
    since = format_instant(trouble.since // SECOND * SECOND)
    return {"failing_since": since, "cause": trouble.cause}
