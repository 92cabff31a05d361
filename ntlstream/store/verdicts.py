"""Operators' verdicts on alerts and on spans of history.

Training takes them as labels, and the monitor heeds those on its alerts. Whatever gives or
withdraws one returns what that did to the active model, in words, if anything.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import FOREVER, Alert, Label, Query, Verdict, taken_back
from ntlstream.store import alert_bytes, journal, registry
from ntlstream.store.database import Database, reading, transaction, writing
from ntlstream.system.clock import now
from ntlstream.times import DAY, format_duration
from ntlstream.wording import between, verdict_name

_LONGEST_AHEAD = 30 * DAY  # as for a silence
_TOOK_BACK = "took back what a model had learned"
# In the journal, a verdict reads as the console's button for it does.
_OF_WINDOWS = {"fault": "fault", "normal": "normal", "unfit": "leave out"}
_OF_SPANS = _OF_WINDOWS | {"unfit": "maintenance"}


def judge_alert(
    config: Config, alert: Alert, verdict: Verdict, author: str, tags: Sequence[str] = ()
) -> str | None:
    """A "normal" covers only the tags that the alert shows now, or these among them.

    It covers an open anomaly only up to now, as what follows may be a real fault. Any other verdict
    covers it however long it lasts. A "normal" accepts a change or a trend.
    """
    if alert.is_health:
        raise UserError(f"Alert {alert.id} is about the monitor's health, and takes no verdict.")
    for tag in set(tags) - set(alert.tags):
        raise UserError(f'Alert {alert.id} does not show "{tag}". It has {", ".join(alert.tags)}.')
    author, only = journal.checked_author(author), f" for {', '.join(tags)}"[:500] * bool(tags)
    covered = json.dumps(list(tags or alert.tags)) if verdict == "normal" else None
    with writing(config) as db, transaction(db):
        (newest,) = db.execute("SELECT max(last) FROM chunks").fetchone()
        db.execute(
            """REPLACE INTO verdicts (alert_id, last, verdict, tags, given_at)
            VALUES (?, ?, ?, ?, ?)""",
            (alert.id, newest if verdict == "normal" else None, verdict, covered, now()),
        )
        if alert.kind != "anomaly" and verdict == "normal":
            journal.add(db, author, "accepted", alert.id, f"the {alert.kind}{only}")
        else:
            journal.add(db, author, "judged", alert.id, verdict_name(verdict, alert.kind) + only)
    return _retire_if_misled(config, author)


def withdraw(config: Config, judged: Alert | tuple[int, int], author: str) -> str | None:
    """Forgets an alert's verdict, or those on the spans within a span."""
    if isinstance(judged, Alert):
        where, alert_id, what = "alert_id = ?", judged.id, ""
    else:
        where, alert_id = "alert_id IS NULL AND first >= ? AND last <= ?", None
        what = between(*judged, config.zone)
    fields = [judged.id] if isinstance(judged, Alert) else list(judged)
    with writing(config) as db, transaction(db):
        if not db.execute(f"DELETE FROM verdicts WHERE {where}", fields).rowcount:
            raise UserError("No verdict was given on that. Name its alert, or its whole span.")
        journal.add(db, author, "withdrew a verdict", alert_id, what)
    return _retire_if_misled(config, author)


def judge_span(config: Config, label: Label, author: str) -> str | None:
    if label.verdict == "unfit" and label.end - max(label.start, now()) > _LONGEST_AHEAD:
        raise UserError(
            "Maintenance does not page, so it is declared for at most "
            f"{format_duration(_LONGEST_AHEAD)} of the future at a time. Check --to."
        )
    return _judge_span(config, label, author, None)


def judge_window(config: Config, number: int, query: Query, verdict: Verdict, author: str) -> None:
    """Answers a review's query, whose id is `number`."""
    _judge_span(config, Label(query.start, query.end, verdict), author, number)


def withdraw_from_window(config: Config, number: int, author: str) -> None:
    """The query waits for an answer again."""
    with writing(config) as db, transaction(db):
        found = db.execute(
            "DELETE FROM verdicts WHERE query_id = ? RETURNING first, last", (number,)
        ).fetchall()
        if not found:
            raise UserError("That window has no answer to take back.")
        journal.add(
            db, author, "withdrew a verdict", None, between(found[0][0], found[0][1], config.zone)
        )
    _retire_if_misled(config, author)


def given(db: Database) -> list[Label]:
    """The verdicts as spans of time, the oldest first.

    One on a change or a trend gives none: it says nothing of the faults that happened meanwhile.
    """
    found = db.execute(
        """SELECT first, last, verdict, tags, alert, query_id FROM verdicts
        LEFT JOIN alerts ON alerts.id = alert_id
        WHERE coalesce(kind, 'anomaly') = 'anomaly' ORDER BY verdicts.id"""
    )
    labels = []
    for first, last, verdict, written, stored, query in found:
        tags = json.loads(written or "[]")
        if stored is not None:
            alert = alert_bytes.decode(stored)
            first, last = alert.onset, min(last or FOREVER, alert.ended_at or FOREVER)
            tags = (tags or alert.tags) if verdict == "normal" else []
            if tags and (others := [tag for tag in alert.tags if tag not in tags]):
                labels.append(Label(first, last, "unfit", tuple(others)))
        labels.append(Label(first, last, verdict, tuple(tags), reviewed=query is not None))
    return labels


def on_alerts(db: Database) -> dict[str, Verdict]:
    return dict(db.execute("SELECT alert_id, verdict FROM verdicts WHERE alert_id IS NOT NULL"))


def tags_on_alerts(db: Database) -> dict[str, list[str]]:
    """Those that each "normal" covers, of the alerts that are open."""
    found = db.execute(
        """SELECT alert_id, tags FROM alerts JOIN verdicts ON alerts.id = alert_id
        WHERE state = 'firing' AND tags IS NOT NULL"""
    )
    return {alert_id: json.loads(tags) for alert_id, tags in found}


def last_false_alert(db: Database) -> int:
    """When an anomaly was last marked normal, or that was taken back, by the wall clock; or 0."""
    (at,) = db.execute(
        """SELECT max(at) FROM (
            SELECT given_at AS at FROM verdicts JOIN alerts ON alerts.id = alert_id
            WHERE kind = 'anomaly' AND verdict = 'normal'
            UNION ALL SELECT at FROM journal WHERE action = ?
        )""",
        (_TOOK_BACK,),
    ).fetchone()
    return int(at or 0)


def _judge_span(config: Config, label: Label, author: str, query_id: int | None) -> str | None:
    author = journal.checked_author(author)
    with writing(config) as db, transaction(db):
        db.execute(
            """REPLACE INTO verdicts (query_id, first, last, verdict, given_at)
            VALUES (?, ?, ?, ?, ?)""",
            (query_id, label.start, label.end, label.verdict, now()),
        )
        said = (_OF_SPANS if query_id is None else _OF_WINDOWS)[label.verdict]
        detail = f"{between(label.start, label.end, config.zone)}: {said}"
        journal.add(db, author, "judged", None, detail)
    return _retire_if_misled(config, author)


def _retire_if_misled(config: Config, author: str) -> str | None:
    """A model that has learned as normal what is no longer called so gives way at once."""
    with reading(config) as db:
        labels, active, misled = given(db), registry.active_version(db), list[bool]()

    def unfit(manifest: Mapping[str, Any]) -> bool:
        origin = manifest["origin"]
        misled.append(taken_back(origin["vouched"], origin["confirmed"], labels))
        return misled[-1]

    earlier = registry.retire(config, unfit)
    if not any(misled):
        return None
    instead = f"so {earlier} is active again" if earlier else "and the next training replaces it"
    said = f"Model {active} had learned that as normal, {instead}."
    journal.record(config, author, _TOOK_BACK, None, said)
    return said
