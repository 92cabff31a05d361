"""Reviews: windows of history that operators are asked about. The answers are verdicts."""

import json
from collections.abc import Sequence

from ntlstream.config.schema import Config
from ntlstream.records import Query
from ntlstream.store.database import Database, transaction, writing


def create(config: Config, queries: Sequence[Query], scores: Sequence[float]) -> None:
    """`scores` are those of all the windows that the queries were drawn from."""
    with writing(config) as db, transaction(db):
        review = db.execute(
            "INSERT INTO reviews (scores) VALUES (?)", (json.dumps(scores),)
        ).lastrowid
        db.executemany(
            "INSERT INTO queries (review, first, last, score) VALUES (?, ?, ?, ?)",
            [(review, each.start, each.end, each.score) for each in queries],
        )


def unanswered(db: Database) -> dict[int, Query]:
    """The newest review's queries that have no answer, by id."""
    found = db.execute(
        """SELECT id, first, last, score FROM queries WHERE review = (SELECT max(id) FROM reviews)
        AND NOT EXISTS (SELECT 1 FROM verdicts WHERE query_id = queries.id) ORDER BY id"""
    )
    return {number: Query(*fields) for number, *fields in found}


def last_answers(db: Database, fewest: int) -> tuple[list[float], list[float], list[bool]] | None:
    """The newest review with at least `fewest` answers, or None.

    Returns the scores of all its windows, those of the answered ones, and which were faults.
    """
    for review, scores in db.execute("SELECT id, scores FROM reviews ORDER BY id DESC").fetchall():
        found = db.execute(
            """SELECT score, verdict FROM queries JOIN verdicts ON query_id = queries.id
            WHERE review = ? AND verdict != 'unfit'""",
            (review,),
        ).fetchall()
        if len(found) >= fewest:
            return json.loads(scores), [s for s, _ in found], [v == "fault" for _, v in found]
    return None
