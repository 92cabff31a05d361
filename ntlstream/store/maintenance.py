"""Spans that operators have declared as maintenance. In them, alerts about the plant page nobody.

They are verdicts on spans of event time, so a later verdict on the same time overrides them.
"""

from ntlstream.records import Alert, Label
from ntlstream.store import history
from ntlstream.store.database import Database

_DECLARED = "FROM verdicts WHERE alert_id IS NULL AND query_id IS NULL"


def holds_back(db: Database, alert: Alert, tick: int | None) -> bool:
    """Whether what the alert said at `tick` is not to be sent.

    In a backlog it may be known by now that the fault outlasted the maintenance.
    """
    if alert.is_health or tick is None or not _includes(db, tick):
        return False
    (ended_at,) = db.execute("SELECT ended_at FROM alerts WHERE id = ?", (alert.id,)).fetchone()
    return ended_at is None or ended_at <= tick or _includes(db, ended_at)


def current_and_planned(db: Database) -> list[Label]:
    """The soonest first."""
    newest = history.newest_tick(db) or 0
    found = db.execute(
        f"""WITH span AS (SELECT * {_DECLARED})
        SELECT first, last FROM span WHERE verdict = 'unfit' AND last >= :newest AND NOT EXISTS (
            SELECT 1 FROM span AS later WHERE later.id > span.id
            AND later.first <= max(span.first, :newest) AND later.last >= span.last
        ) ORDER BY first""",
        {"newest": newest},
    )
    return [Label(first, last, "unfit") for first, last in found]


def _includes(db: Database, tick: int) -> bool:
    found = db.execute(
        f"SELECT verdict {_DECLARED} AND ? BETWEEN first AND last ORDER BY id DESC LIMIT 1", (tick,)
    ).fetchone()
    return found is not None and found[0] == "unfit"
