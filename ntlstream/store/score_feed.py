"""For each channel that publishes every score, the last tick that it has sent."""

from typing import Any

from ntlstream.config.schema import Config
from ntlstream.store import history
from ntlstream.store.database import Database, reading

TICKS = 5_000  # the most in one batch


def begin(db: Database, channel: str) -> None:
    """A new channel starts from now, not from the start of the archive."""
    newest = history.newest_tick(db)
    start = -(2**62) if newest is None else newest
    db.execute("INSERT OR IGNORE INTO score_feeds (channel, sent) VALUES (?, ?)", (channel, start))


def unsent(config: Config, channel: str) -> list[dict[str, Any]]:
    with reading(config) as db:
        (sent,) = db.execute(
            "SELECT sent FROM score_feeds WHERE channel = ?", (channel,)
        ).fetchone()
        (first,) = db.execute(
            """SELECT min(first) FROM (SELECT first FROM chunks WHERE last > :sent
            UNION ALL SELECT first FROM archive WHERE last > :sent)""",
            {"sent": sent},
        ).fetchone()
        newest = history.newest_tick(db) or 0
    start, reach = max(sent + 1, first or 0), TICKS * config.period
    while first is not None and start <= newest:  # a gap may be longer than a batch
        if len(table := history.read_scores(config, start, start + reach)):
            return list(table[:TICKS].to_pylist())
        start, reach = start + reach, 2 * reach
    return []


def advance(db: Database, channel: str, tick: int) -> None:
    db.execute("UPDATE score_feeds SET sent = ? WHERE channel = ?", (tick, channel))
