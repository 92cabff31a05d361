"""Scores rows while they still wait for late readings, as thirty cost little more than one.

1. A copy of the state follows the waiting rows, up to the first that changes an alert.
2. Each row that then closes just as it was foreseen takes its score from there. The state itself
   stays behind, and only counts those rows, so that a snapshot of it is still complete.
3. After the last of them, the copy becomes the state, and what became of alerts is told. Rows
   that have closed meanwhile are scored with the next ones that wait.
4. If a row closes differently, or an operator says something, the foresight is dropped, and the
   state catches up. So it never changes a score or an alert, or the row at which one comes.
"""

import pickle
import zlib
from dataclasses import dataclass
from typing import Self

from ntlstream.detection.alerting.outcome import Outcome
from ntlstream.detection.alerting.said import Said
from ntlstream.detection.watch import Watch
from ntlstream.detection.watch_state import WatchState
from ntlstream.records import NO_BREACHES, Rows, Scores

MOST_ROWS = 64
_FEWEST_ROWS = 3  # fewer cost more than they save


@dataclass
class Foresight:
    rows: Rows  # that have not closed yet
    scores: Scores
    state: WatchState  # after the last row
    outcome: Outcome  # of the last row
    packed: bytes = b""  # the state that stays behind, for snapshots

    @classmethod
    def of(cls, watch: Watch, state: WatchState, recent: Rows, count: int, said: Said) -> Self:
        """Of the last `count` rows, or of as many of them as it takes to change an alert."""
        after = pickle.loads(pickle.dumps(state))  # a copy, in a third of `deepcopy`'s time
        scores, outcome = watch.follow(after, recent, count, NO_BREACHES, said, until_news=True)
        if (taken := len(scores.time)) < count:  # that state has seen the others' stops and limits
            return cls.of(watch, state, recent[: taken - count], taken, said)
        return cls(Rows.concat([recent[-count:]]), scores, after, outcome)

    def take(self, rows: Rows) -> Scores | None:
        """The scores of the next rows, if they are as foreseen."""
        count, own = len(rows), self.rows[: len(rows)]
        if own.tags != rows.tags or _content(own) != _content(rows):
            return None
        taken, self.scores, self.rows = self.scores[:count], self.scores[count:], self.rows[count:]
        return taken


class Reach:
    """How many rows to look ahead. It shortens where they keep changing before they close."""

    def __init__(self, plant: str) -> None:
        self._rows = MOST_ROWS
        # Plants that start together would otherwise all do this work in the same second.
        self._first: int | None = zlib.crc32(plant.encode())

    def next(self, waiting: int) -> int:
        self._rows = min(self._rows + 1, MOST_ROWS)
        if (rows := min(waiting, self._rows)) < _FEWEST_ROWS:
            return 0
        first, self._first = self._first, None
        return rows if first is None else 1 + first % rows

    def failed(self, after: int) -> None:
        """After one that fails at once, it rests for many rows."""
        self._rows = after // 2 if after else -MOST_ROWS // 2


def _content(rows: Rows) -> tuple[bytes, bytes, bytes]:
    held = b"" if rows.held is None or not rows.held.any() else rows.held.tobytes()
    return rows.time.tobytes(), rows.values.tobytes(), held
