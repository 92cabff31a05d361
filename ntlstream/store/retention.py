"""Forgets what `retention` no longer covers in SQLite. Verdicts stay, with what they are about."""

from ntlstream.config.schema import Config
from ntlstream.store.clock import now
from ntlstream.store.database import Database


def forget(db: Database, config: Config, newest_tick: int) -> None:
    """Anomalies and reviews go by event time, and the rest by the wall clock.

    The wall clock counts only as far as the rows bear it out, so one that leaps erases nothing.
    """
    assert config.retention is not None
    tick, wall = newest_tick - config.retention, min(now(), newest_tick) - config.retention
    channels = list(config.channels)
    db.execute(
        f"""DELETE FROM alerts WHERE ended_at < iif(kind = 'anomaly', ?, ?)
        AND NOT EXISTS (SELECT 1 FROM verdicts WHERE alert_id = alerts.id)
        AND NOT EXISTS (
            SELECT 1 FROM outbox WHERE alert_id = alerts.id AND outcome IS NULL
            AND channel IN ({", ".join("?" * len(channels))})
        )""",
        (tick, wall, *channels),
    )
    db.execute("DELETE FROM outbox WHERE alert_id NOT IN (SELECT id FROM alerts)")
    db.execute(
        """DELETE FROM journal WHERE at < ?
        AND NOT EXISTS (SELECT 1 FROM alerts WHERE id = alert_id)""",
        (wall,),
    )
    db.execute(  # a notice is judged by the silences of the time when it was queued
        """DELETE FROM silences WHERE ends_at < ?
        AND NOT EXISTS (SELECT 1 FROM outbox WHERE outcome IS NULL AND queued_at < ends_at)""",
        (wall,),
    )
    db.execute("DELETE FROM rejection_samples WHERE seen_at < ?", (wall,))
    db.execute(
        """DELETE FROM reviews WHERE NOT EXISTS (
            SELECT 1 FROM queries LEFT JOIN verdicts ON query_id = queries.id
            WHERE review = reviews.id AND (queries.last >= ? OR verdict IS NOT NULL)
        )""",
        (tick,),
    )
    db.execute("DELETE FROM queries WHERE review NOT IN (SELECT id FROM reviews)")
