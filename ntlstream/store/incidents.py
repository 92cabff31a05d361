"""What people have made of an alert: acknowledgements, the verdict, notes, cause and work order.

All but the verdict are entries in the journal, so a correction keeps what was said before.
"""

from typing import TypedDict

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Alert, Verdict
from ntlstream.store import journal
from ntlstream.store.answers import Stamp, stamp
from ntlstream.store.database import Database, transaction, writing

# The journal's actions. These spellings are stored.
NOTED, CAUSE, WORK_ORDER = "noted", "gave the cause", "gave the work order"
_SAID = """EXISTS (SELECT 1 FROM journal WHERE alert_id = alerts.id
    AND action IN {} AND detail != '')"""
# In SQL: somebody has written down what the row of `alerts` was.
WRITTEN_UP = _SAID.format((NOTED, CAUSE, WORK_ORDER))
# That, or a note came with an acknowledgement. It may only say "on my way", but is not to be lost.
ANNOTATED = _SAID.format((NOTED, CAUSE, WORK_ORDER, "acknowledged"))


class Note(TypedDict):
    """`text` is empty for an acknowledgement that came with none."""

    at: Stamp
    author: str
    text: str


class Incident(TypedDict):
    """The oldest come first. `notes` includes those that came with an acknowledgement."""

    acknowledgements: list[Note]
    notes: list[Note]
    verdict: Verdict | None
    cause: str | None
    work_order: str | None


def of(db: Database, alert_id: str) -> Incident:
    entries = db.execute(
        "SELECT action, at, author, detail FROM journal WHERE alert_id = ? ORDER BY id", (alert_id,)
    )
    said = [
        (action, Note(at=stamp(at), author=author, text=text))
        for action, at, author, text in entries
    ]
    latest = {action: note["text"] for action, note in said}
    judged = db.execute("SELECT verdict FROM verdicts WHERE alert_id = ?", (alert_id,)).fetchone()
    return Incident(
        acknowledgements=[note for action, note in said if action == "acknowledged"],
        notes=[note for action, note in said if action in ("acknowledged", NOTED) and note["text"]],
        verdict=judged and judged[0],
        cause=latest.get(CAUSE) or None,
        work_order=latest.get(WORK_ORDER) or None,
    )


def write_up(
    config: Config,
    alert: Alert,
    author: str,
    note: str = "",
    cause: str | None = None,
    work_order: str | None = None,
) -> Incident:
    """Adds a note, and replaces a cause or work order that is given. An empty one clears it."""
    if not note.strip() and cause is None and work_order is None:
        raise UserError("There is nothing to add. Give a note, a cause or a work order.")
    author = journal.checked_author(author)
    with writing(config) as db, transaction(db):
        before = of(db, alert.id)
        for action, what, text, was in (
            (CAUSE, "cause", cause, before["cause"]),
            (WORK_ORDER, "work order", work_order, before["work_order"]),
        ):
            if text is not None and journal.checked_text(text, what) != (was or ""):
                journal.add(db, author, action, alert.id, text)
        if note.strip():
            journal.add(db, author, NOTED, alert.id, note)
        return of(db, alert.id)
