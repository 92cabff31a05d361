"""The journal of which operator did what. An acknowledgement is stored only as an entry here."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Alert
from ntlstream.store.answers import ActionJson, stamp
from ntlstream.store.concerns import Concern, concerns
from ntlstream.store.database import Database, transaction, writing
from ntlstream.system.clock import now

_LONGEST_TEXT = 500
_LONGEST_DETAIL = 4 * _LONGEST_TEXT  # a silence's entry quotes its tag and its reason
_SELECT = "SELECT id, at, author, action, alert_id, detail FROM journal"


@dataclass(frozen=True)
class Action:
    id: int
    at: int
    author: str
    action: str
    alert_id: str | None
    detail: str

    def to_json(self) -> ActionJson:
        return ActionJson(
            id=self.id,
            at=stamp(self.at),
            author=self.author,
            action=self.action,
            alert_id=self.alert_id,
            detail=self.detail,
        )


def acknowledge(config: Config, alert: Alert, author: str, note: str = "") -> Action:
    """Covers the concerns that the alert has now. Only a bare repeat is left out of the journal.

    Returns the acknowledgement that stands, which may be somebody else's earlier one.
    """
    author = checked_author(author)
    with writing(config) as db, transaction(db):
        standing = acknowledgement(db, alert)
        if standing and standing.author == author and not note.strip():
            return standing
        added = add(db, author, "acknowledged", alert.id, note)
        covers = json.dumps(sorted(concerns(alert)))
        db.execute("UPDATE journal SET covers = ? WHERE id = ?", (covers, added.id))
        return standing or added


def acknowledgement(db: Database, alert: Alert) -> Action | None:
    """The one since which all the alert's concerns have been acknowledged."""
    left = concerns(alert)
    for action, covers in acknowledgements(db, alert.id):
        if not (left := left - covers):
            return action
    return None


def acknowledgements(db: Database, alert_id: str) -> list[tuple[Action, set[Concern]]]:
    """Each with what it covers, the oldest first."""
    found = db.execute(
        """SELECT id, at, author, action, alert_id, detail, covers FROM journal
        WHERE alert_id = ? AND action = 'acknowledged' ORDER BY id""",
        (alert_id,),
    )
    return [(Action(*fields), set(json.loads(covers))) for *fields, covers in found]


def record(config: Config, author: str, action: str, alert_id: str | None, detail: str) -> None:
    """Like `add`, in a transaction of its own."""
    with writing(config) as db, transaction(db):
        add(db, author, action, alert_id, detail)


def add(db: Database, author: str, action: str, alert_id: str | None, detail: str) -> Action:
    author, detail = checked_author(author), checked_text(detail, "note", _LONGEST_DETAIL)
    fields = (now(), author, action, alert_id, detail)
    (number,) = db.execute(
        """INSERT INTO journal (at, author, action, alert_id, detail) VALUES (?, ?, ?, ?, ?)
        RETURNING id""",
        fields,
    ).fetchone()
    return Action(number, *fields)


def entries(db: Database, after: int = 0, alert_id: str | None = None) -> list[Action]:
    """The newest 200 entries with an id above `after`, oldest first."""
    found = db.execute(
        f"{_SELECT} WHERE id > ? AND alert_id IS coalesce(?, alert_id) ORDER BY id DESC LIMIT 200",
        (after, alert_id),
    )
    return [Action(*fields) for fields in found][::-1]


def during(db: Database, start: int, end: int, alert_ids: Sequence[str]) -> list[Action]:
    """The entries of a span of the wall clock, and those of any time on these alerts."""
    found = db.execute(
        f"""{_SELECT} WHERE at BETWEEN ? AND ? OR alert_id IN (SELECT value FROM json_each(?))
        ORDER BY id""",
        (start, end, json.dumps(alert_ids)),
    )
    return [Action(*fields) for fields in found]


def checked_author(author: str) -> str:
    if not (author := checked_text(author, "author")):
        raise UserError("The author is empty. Give your name, for the journal.")
    return author


def checked_text(text: str, what: str, longest: int = _LONGEST_TEXT) -> str:
    """What an operator typed, stripped and fit to store. `what` names it in the error."""
    if len(text) > longest:
        raise UserError(f"The {what} is over {longest} characters. Shorten it.")
    # A terminal in another encoding gives half surrogate pairs, which SQLite refuses.
    return text.strip().encode(errors="replace").decode()
