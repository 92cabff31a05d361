"""Operators' verdicts on alerts and on spans of history.

Training takes them as labels, and the monitor heeds those on its alerts.
"""

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import FOREVER, Alert, Label, Query, Verdict
from ntlstream.store import alert_bytes, journal
from ntlstream.store.database import Database, transaction, writing
from ntlstream.system.clock import now
from ntlstream.wording import moment


def judge_alert(config: Config, alert: Alert, verdict: Verdict, author: str) -> None:
    """A "normal" covers an open anomaly only up to now, as what follows may be a real fault.

    Any other verdict covers it however long it lasts. A "normal" accepts a change or a trend.
    """
    if alert.is_health:
        raise UserError(f"Alert {alert.id} is about the monitor's health, and takes no verdict.")
    author = journal.checked_author(author)
    with writing(config) as db, transaction(db):
        (newest,) = db.execute("SELECT max(last) FROM chunks").fetchone()
        db.execute(
            "REPLACE INTO verdicts (alert_id, last, verdict, given_at) VALUES (?, ?, ?, ?)",
            (alert.id, newest if verdict == "normal" else None, verdict, now()),
        )
        if alert.kind != "anomaly" and verdict == "normal":
            journal.add(db, author, "accepted", alert.id, f"the {alert.kind}")
        else:
            journal.add(db, author, "judged", alert.id, verdict)


def judge_span(config: Config, label: Label, author: str) -> None:
    _judge_span(config, label, author, None)


def judge_window(config: Config, number: int, query: Query, verdict: Verdict, author: str) -> None:
    """Answers a review's query, whose id is `number`."""
    _judge_span(config, Label(query.start, query.end, verdict), author, number)


def given(db: Database) -> list[Label]:
    """The verdicts as spans of time, the oldest first.

    One on a change or a trend gives none: it says nothing of the faults that happened meanwhile.
    """
    found = db.execute(
        """SELECT first, last, verdict, alert FROM verdicts
        LEFT JOIN alerts ON alerts.id = alert_id
        WHERE coalesce(kind, 'anomaly') = 'anomaly' ORDER BY verdicts.id"""
    )
    labels = []
    for first, last, verdict, stored in found:
        if stored is not None:
            alert = alert_bytes.decode(stored)
            first, last = alert.onset, min(last or FOREVER, alert.ended_at or FOREVER)
        labels.append(Label(first, last, verdict))
    return labels


def on_alerts(db: Database) -> dict[str, Verdict]:
    return dict(db.execute("SELECT alert_id, verdict FROM verdicts WHERE alert_id IS NOT NULL"))


def last_false_alert(db: Database) -> int:
    """When an anomaly was last marked normal, by the wall clock; 0 if never."""
    (at,) = db.execute(
        """SELECT max(given_at) FROM verdicts JOIN alerts ON alerts.id = alert_id
        WHERE kind = 'anomaly' AND verdict = 'normal'"""
    ).fetchone()
    return int(at or 0)


def _judge_span(config: Config, label: Label, author: str, query_id: int | None) -> None:
    author = journal.checked_author(author)
    with writing(config) as db, transaction(db):
        db.execute(
            """REPLACE INTO verdicts (query_id, first, last, verdict, given_at)
            VALUES (?, ?, ?, ?, ?)""",
            (query_id, label.start, label.end, label.verdict, now()),
        )
        detail = f"{moment(label.start)} to {moment(label.end)}: {label.verdict}"
        journal.add(db, author, "judged", None, detail)
