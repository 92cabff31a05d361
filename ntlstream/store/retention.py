"""Deletes records older than `retention`. Verdicts and write-ups stay, with what they refer to."""

from itertools import pairwise

from ntlstream.config.schema import Config
from ntlstream.store.database import Database
from ntlstream.store.incidents import ANNOTATED
from ntlstream.system.clock import now
from ntlstream.times import DAY


def horizon(db: Database, config: Config, newest_tick: int) -> int:
    """The oldest tick to keep.

    A gap in the readings counts as a day at most, or stamps that leap ahead with a wrong clock
    would erase the whole history.
    """
    assert config.retention is not None
    spans = db.execute(
        """SELECT min(first), max(last) FROM chunks WHERE usable GROUP BY day
        UNION ALL SELECT first, last FROM archive WHERE usable ORDER BY 1 DESC"""
    ).fetchall()
    tick = newest_tick - config.retention
    for (resumed, _), (_, paused) in pairwise([(newest_tick, newest_tick), *spans]):
        if resumed > tick:
            tick -= max(resumed - paused - max(DAY, config.period), 0)
    return tick


def delete_expired(db: Database, config: Config, tick: int) -> None:
    """Deletes the plant's alerts and reviews before the horizon `tick`, the rest by wall clock.

    The wall clock's cut-off is never later than `tick`, so a clock that jumps ahead erases nothing.
    An anomaly is kept while its rows are, or training would take them for normal.
    """
    assert config.retention is not None
    wall = min(now() - config.retention, tick)
    channels = list(config.channels)
    db.execute(
        f"""DELETE FROM alerts
        WHERE ended_at < iif(kind IN ('anomaly', 'change', 'trend'), ?, ?)
        AND NOT EXISTS (SELECT 1 FROM verdicts WHERE alert_id = alerts.id)
        AND NOT {ANNOTATED}
        AND NOT (kind = 'anomaly' AND EXISTS (
            SELECT 1 FROM archive WHERE first <= ended_at AND last >= started_at
            UNION ALL SELECT 1 FROM chunks WHERE first <= ended_at AND last >= started_at
        ))
        AND NOT EXISTS (
            SELECT 1 FROM outbox WHERE alert_id = alerts.id AND outcome IS NULL
            AND channel IN ({", ".join("?" * len(channels))})
        )""",
        (tick, wall, *channels),
    )
    for table in ("outbox", "signatures"):
        db.execute(f"DELETE FROM {table} WHERE alert_id NOT IN (SELECT id FROM alerts)")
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
    db.execute(
        """DELETE FROM late WHERE last < ? AND NOT EXISTS (
            SELECT 1 FROM archive WHERE first <= late.last AND last >= late.first
            UNION ALL SELECT 1 FROM chunks WHERE first <= late.last AND last >= late.first
        )""",
        (tick,),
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
