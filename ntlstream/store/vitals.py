"""The status that the daemon saves every few seconds, for `status` and for its own next run."""

from dataclasses import dataclass, field, replace

import msgspec

from ntlstream.config.schema import Config
from ntlstream.store.database import Database, reading
from ntlstream.store.locks import is_served
from ntlstream.system.checksums import intact, stamped
from ntlstream.system.clock import now
from ntlstream.times import MINUTE


@dataclass(frozen=True)
class TroubleDurations:
    """For how many seconds of running each trouble has lasted. A restart goes on counting."""

    stall: float = 0
    silence: float = 0
    staleness: float | None = None
    missing: dict[str, float] = field(default_factory=dict)  # by tag
    unseen: float = 0  # between runs; it counts as silence once Kafka shows that nothing came
    at: int = 0  # when these were taken, by the wall clock


@dataclass(frozen=True)
class Vitals:
    """What only the running daemon knows."""

    at: int
    status: str
    model_version: str | None = None
    newest_row: int | None = None
    score: float | None = None
    shadow: bool = False
    watched_until: int = 0  # until then, the newest row is evidence that the plant is watched
    trouble: str | None = None  # why the plant is not watched, where that is known
    durations: TroubleDurations = field(default_factory=TroubleDurations)
    rows_needed: int | None = None  # for the first model, while the plant waits for it


def save_vitals(db: Database, vitals: Vitals) -> None:
    db.execute("REPLACE INTO vitals (one, vitals) VALUES (1, ?)", (stamped(_encode(vitals)),))


def stored_vitals(config: Config) -> Vitals:
    """The last saved. The status is "stopped" with no daemon, and "stalled" if it saves no more."""
    with reading(config) as db:
        found = db.execute("SELECT vitals FROM vitals").fetchone()
    content = found and intact(found[0])
    last = _decode(content) if content else Vitals(0, "stopped")
    served = is_served(config)
    if served and abs(now() - last.at) < MINUTE:
        return last
    status = "stalled" if served else "stopped"
    return replace(
        last, at=now(), status=status, score=None, shadow=False, trouble=None, rows_needed=None
    )


def _encode(vitals: Vitals) -> bytes:
    """The keys are the stored format: changing one takes a migration."""
    durations = vitals.durations
    return msgspec.json.encode(
        {
            "at": vitals.at,
            "status": vitals.status,
            "model_version": vitals.model_version,
            "newest_row": vitals.newest_row,
            "score": vitals.score,
            "shadow": vitals.shadow,
            "sound_until": vitals.watched_until,
            "trouble": vitals.trouble,
            "lasting": {
                "stall": durations.stall,
                "silence": durations.silence,
                "staleness": durations.staleness,
                "missing": durations.missing,
                "unseen": durations.unseen,
            },
            "rows_needed": vitals.rows_needed,
        }
    )


def _decode(content: bytes) -> Vitals:
    fields = msgspec.json.decode(content)
    durations = fields["lasting"]
    return Vitals(
        at=fields["at"],
        status=fields["status"],
        model_version=fields["model_version"],
        newest_row=fields["newest_row"],
        score=fields["score"],
        shadow=fields["shadow"],
        watched_until=fields["sound_until"],
        trouble=fields["trouble"],
        durations=TroubleDurations(
            stall=durations["stall"],
            silence=durations["silence"],
            staleness=durations["staleness"],
            missing=durations["missing"],
            unseen=durations.get("unseen", 0),
            at=fields["at"],
        ),
        rows_needed=fields.get("rows_needed"),
    )
