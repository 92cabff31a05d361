"""What operators have said about alerts and stretches of history, and what they are to be asked."""

import json
import time
from collections.abc import Sequence

from ntlstream.config.schema import Config
from ntlstream.records import FOREVER, Label, Query, Verdict
from ntlstream.store import alert_codec
from ntlstream.store.database import Database, reading, transaction, writing


def judge_alert(config: Config, alert_id: str, verdict: Verdict) -> None:
    """Nobody can vouch for what an open alert has still to show, but a fault stays one."""
    with reading(config) as db:
        (newest,) = db.execute("SELECT max(last) FROM chunks").fetchone()
    _give(config, alert_id, None, None, newest if verdict == "normal" else None, verdict)


def judge_span(config: Config, label: Label) -> None:
    _give(config, None, None, label.start, label.end, label.verdict)


def answer(config: Config, query_id: int, query: Query, verdict: Verdict) -> None:
    _give(config, None, query_id, query.start, query.end, verdict)


def given(db: Database) -> list[Label]:
    """The oldest first."""
    found = db.execute(
        """SELECT first, last, verdict, alert FROM verdicts
        LEFT JOIN alerts ON alerts.id = alert_id ORDER BY verdicts.id"""
    )
    labels = []
    for first, last, verdict, stored in found:
        if stored is not None:
            alert = alert_codec.decode(stored)
            first, last = alert.onset, min(last or FOREVER, alert.ended_at or FOREVER)
        labels.append(Label(first, last, verdict))
    return labels


def on_alerts(db: Database) -> dict[str, Verdict]:
    return dict(db.execute("SELECT alert_id, verdict FROM verdicts WHERE alert_id IS NOT NULL"))


def last_false_alert(db: Database) -> int:
    """When an alert was last marked normal, by the clock; 0 if never."""
    (at,) = db.execute(
        "SELECT max(given_at) FROM verdicts WHERE alert_id IS NOT NULL AND verdict = 'normal'"
    ).fetchone()
    return int(at or 0)


def open_review(config: Config, queries: Sequence[Query], scores: Sequence[float]) -> None:
    with writing(config) as db, transaction(db):
        review = db.execute("INSERT INTO reviews VALUES (NULL, ?)", (json.dumps(scores),)).lastrowid
        db.executemany(
            "INSERT INTO queries VALUES (NULL, ?, ?, ?, ?)",
            [(review, each.start, each.end, each.score) for each in queries],
        )


def waiting(db: Database) -> dict[int, Query]:
    """The newest review's queries that have no answer, by id."""
    found = db.execute(
        """SELECT id, first, last, score FROM queries WHERE review = (SELECT max(id) FROM reviews)
        AND NOT EXISTS (SELECT 1 FROM verdicts WHERE query_id = queries.id) ORDER BY id"""
    )
    return {number: Query(*fields) for number, *fields in found}


def last_answers(db: Database, fewest: int) -> tuple[list[float], list[float], list[bool]] | None:
    """Of the newest review with enough answers: all its scores, theirs, and which were faults."""
    for review, scores in db.execute("SELECT id, scores FROM reviews ORDER BY id DESC").fetchall():
        found = db.execute(
            """SELECT score, verdict FROM queries JOIN verdicts ON query_id = queries.id
            WHERE review = ? AND verdict != 'unfit'""",
            (review,),
        ).fetchall()
        if len(found) >= fewest:
            return json.loads(scores), [s for s, _ in found], [v == "fault" for _, v in found]
    return None


def _give(config: Config, *fields: object) -> None:
    with writing(config) as db, transaction(db):
        now = time.time_ns() // 1000
        db.execute("REPLACE INTO verdicts VALUES (NULL, ?, ?, ?, ?, ?, ?)", (*fields, now))
