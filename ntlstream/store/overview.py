"""How a plant is doing, as `status`, the API and the console all show it."""

from datetime import tzinfo
from typing import cast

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
from ntlstream.store.answers import (
    AlertJson,
    ChannelJson,
    Condition,
    DescribedAlert,
    Overview,
    StatusJson,
    stamp,
)
from ntlstream.store.database import Database, reading
from ntlstream.store.vitals import Vitals
from ntlstream.system.clock import now
from ntlstream.times import format_instant
from ntlstream.wording import headline

SCORING = ("ok", "catching_up")
WATCHING = (*SCORING, "plant_stopped")  # nothing is wrong with the monitor
_WAITING, _BLIND = "Not watching yet", "Blind"
_STATUSES: dict[str, tuple[Condition, str, str]] = {
    "ok": ("watching", "Watching", ""),
    "catching_up": ("watching", "Working through a backlog", ""),
    "plant_stopped": (
        "paused",
        "The plant is stopped",
        "nothing is judged until it runs, except limits",
    ),
    "warming_up": ("waiting", _WAITING, "warming up"),
    "waiting_for_data": ("waiting", _WAITING, "waiting for data"),
    "no_model": ("waiting", _WAITING, "recording history for the first model"),
    "upgrading": (
        "waiting",
        _WAITING,
        "input waits while an earlier release's model is trained anew",
    ),
    "stale": ("blind", _BLIND, "too many tags have no reading"),
    "no_data": ("blind", _BLIND, "no data is arriving"),
    "cut_off": ("blind", _BLIND, "nothing can be read from its source"),
    "stalled": ("blind", _BLIND, "the daemon is stuck, or cannot store"),
    "stopped": ("blind", _BLIND, "the daemon is not running"),
}


def in_words(status: str, condition: Condition, title: str, why: str, *more: str) -> StatusJson:
    return {
        "status": status,
        "watching": status in WATCHING,
        "condition": condition,
        "title": title,
        "detail": ". ".join(filter(None, [why, *more])),
        "meaning": ". ".join(filter(None, [f"{title}: {why}" if why else title, *more])),
    }


MEANINGS = {status: in_words(status, *words)["meaning"] for status, words in _STATUSES.items()}


def overview(config: Config, vitals: Vitals) -> Overview:
    with reading(config) as db:
        newest = vitals.newest_row or history.newest_tick(db)
        waiting, troubles = outbox.waiting(db), outbox.troubles(db)
        hold = registry.hold(db)
        wait = first_model.wait(db, config, vitals.rows_needed) if vitals.rows_needed else None
        more = str(wait or ""), vitals.trouble or ""
        return {
            "plant": config.plant,
            **in_words(vitals.status, *_STATUSES[vitals.status], *more),
            "timezone": config.zone.key,
            "first_model": wait.to_json() if wait else None,
            "not_scored": rejections.totals(db),
            "shadow": vitals.shadow,
            "model_version": vitals.model_version,
            "hold": hold.to_json() if hold else None,
            "newest_row": None if newest is None else format_instant(newest),
            "score": vitals.score,
            "firing": [described(db, alert, config.zone) for alert in alerts.firing(db)],
            "silences": [
                {**each.to_json(), "planned": each.starts_at > now()}
                for each in silences.not_ended(db, now())
            ],
            "maintenance": [
                {
                    "from": format_instant(each.start),
                    "to": format_instant(each.end),
                    "planned": each.start > (newest or 0),
                }
                for each in maintenance.current_and_planned(db)
            ],
            "channels": [
                _channel(name, channel.type, waiting.get(name, 0), troubles.get(name))
                for name, channel in config.channels.items()
            ],
        }


def described(db: Database, alert: Alert, zone: tzinfo) -> DescribedAlert:
    acknowledged = journal.acknowledgement(db, alert)
    is_open = alert.state == "firing"
    silence = silences.covering(db, alert, now()) if is_open else None
    return {
        **cast(AlertJson, alert.to_json()),
        "headline": headline(alert, zone),
        "acknowledged": acknowledged.to_json() if acknowledged else None,
        "silence": silence.to_json() if silence else None,
        "in_maintenance": is_open and maintenance.holds_back(db, alert, history.newest_tick(db)),
    }


def _channel(
    name: str, kind: str, waiting: int, trouble: outbox.ChannelTrouble | None
) -> ChannelJson:
    since, cause = (stamp(trouble.since), trouble.cause) if trouble else (None, None)
    return ChannelJson(name=name, type=kind, waiting=waiting, failing_since=since, cause=cause)
