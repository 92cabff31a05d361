"""An index of the alerts by tag: how each was wrong as its alert opened, and as it ended.

An alert that has just opened shows only the first of its tags, so it is more like another's opening
than like all that the other came to show.
"""

import math
from typing import NamedTuple

from ntlstream.records import Alert
from ntlstream.store.database import Database

# For each tag, so that a search takes no longer after years than after this many alerts.
NEWEST = 250
UNTOUCHED = 40  # an alert that nobody has acted on counts only among so many of the newest


class Sign(NamedTuple):
    """One tag's part in an alert. If one of the last three is not finite, they are all None."""

    ended: bool
    build_up: int  # from the alert's onset to its detection
    share: float  # an alert's add up to 1
    reason: str
    basis: str | None
    value: float | None
    miss: float | None  # how far that is from the middle of the expected range
    reach: float | None  # how far the range's ends are from it


def of(alert: Alert) -> dict[str, Sign]:
    total, signs = sum(item.share for item in alert.evidence), {}
    ended, build_up = alert.ended_at is not None, max(alert.detected_at - alert.onset, 0)
    for item in alert.evidence:
        reach = (item.expected_high - item.expected_low) / 2
        miss = abs(item.value - item.expected_low - reach)
        numbers = (item.value, miss, reach) if math.isfinite(miss) else (None, None, None)
        share = item.share / total if total > 0 else 1 / len(alert.evidence)
        signs[item.tag] = Sign(ended, build_up, share, item.reason, item.basis, *numbers)
    return signs


def add(db: Database, notice: Alert) -> None:
    """Keeps an alert's first revision and its last."""
    if notice.revision == 1 or notice.ended_at is not None:
        db.executemany(
            """REPLACE INTO signatures (kind, tag, detected_at, alert_id,
            ended, build_up, share, reason, basis, value, miss, reach)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
            [
                (notice.kind, tag, notice.detected_at, notice.id, *sign)
                for tag, sign in of(notice).items()
            ],
        )


def before(db: Database, kind: str, tag: str, tick: int) -> list[tuple[str, Sign]]:
    """Of the alerts with this tag that opened earlier, with their ids. Each has two signs."""
    earlier = """SELECT alert_id, ended, build_up, share, reason, basis, value, miss, reach
        FROM signatures WHERE kind = :kind AND tag = :tag AND detected_at < :tick
        ORDER BY detected_at DESC"""
    found = db.execute(
        f"""SELECT * FROM ({earlier} LIMIT {2 * UNTOUCHED}) UNION ALL
        SELECT * FROM ({earlier} LIMIT {2 * (NEWEST - UNTOUCHED)} OFFSET {2 * UNTOUCHED}) AS older
        WHERE EXISTS (SELECT 1 FROM journal WHERE alert_id = older.alert_id)""",
        {"kind": kind, "tag": tag, "tick": tick},
    )
    return [(row[0], Sign._make(row[1:])) for row in found]
