"""By exception, notices a sender that has fallen silent while others go on.

A sender's silence is measured against the newest reading of any tag. It is too long once it passes
both `max_age` and three times the sender's habit. The habit is its second longest silence of the
last month, so one outage teaches nothing. Nor does a silence that was too long and ended with
unchanged values being sent again, which is what a gateway does when it reconnects.

A sender of one tag is never judged, since a tag's silence means that it is unchanged. Tags that
each come alone are silent only when their whole topic is.
"""

import msgspec
import numpy as np

from ntlstream.records import Flags, Ints
from ntlstream.stream.cells import NEVER
from ntlstream.times import DAY

HABIT_TIMES = 3
KNOWN_AFTER = 20  # rows in which it was heard; until then it has no habit
KNOWN_OVER = 2  # nor until it has been heard over so many times `max_age`
REMEMBERED_FOR = 30 * DAY


class Habit(msgspec.Struct):
    rows: int = 0  # in which it was heard, up to `KNOWN_AFTER`
    since: int | None = None  # the plant's time at the first of them
    # When each ended and how long it was: those that are, or may yet be, one of the two longest.
    silences: list[tuple[int, int]] = []

    def allowed(self, least: int) -> int:
        lengths = sorted(length for _, length in self.silences)
        return max(least, HABIT_TIMES * lengths[-2]) if len(lengths) > 1 else least

    def learn(self, end: int, length: int) -> None:
        known = [each for each in self.silences if each[0] > end - REMEMBERED_FOR] + [(end, length)]
        self.silences = [
            each
            for place, each in enumerate(known)
            if sum(later >= each[1] for _, later in known[place + 1 :]) < 2
        ]

    def judge(self, own: Ints, plant: Ints, resent: Flags, least: int) -> Ints:
        """For how long it has been silent at each row, where that is too long; elsewhere 0.

        `own` and `plant` are the newest stamps at the row before these and at each of them.
        `resent` marks the rows in which it sent a value that had not changed.
        """
        silence = np.where(own > NEVER, plant - own, 0)
        heard = own[1:] > own[:-1]
        rows = self.rows + np.cumsum(heard)
        self.rows = min(int(rows[-1]), KNOWN_AFTER)
        if self.since is None:
            if not heard.any():
                return np.zeros(len(heard), np.int64)
            self.since = int(plant[1:][heard][0])
        long_enough = own >= self.since + KNOWN_OVER * least
        known = (rows >= KNOWN_AFTER) & long_enough[1:]
        was_known = (rows - heard >= KNOWN_AFTER) & long_enough[:-1]
        allowed = np.full(len(heard), self.allowed(least))
        for row in np.flatnonzero(heard & (HABIT_TIMES * silence[:-1] > least)).tolist():
            if not (resent[row] and was_known[row] and silence[row] > allowed[row]):
                self.learn(int(plant[row]), int(silence[row]))
                allowed[row:] = self.allowed(least)
        return np.where(known & (silence[1:] > allowed), silence[1:], 0)


def silences(
    habits: dict[str, Habit],
    senders: dict[str, tuple[Ints, Ints]],
    heard: Ints,
    resent: Flags,
    least: int,
) -> Ints:
    """`Habit.judge` for each row and tag. `heard` begins with the row before.

    `senders` has the columns of each and of its witnesses. Like `habits`, it goes by the first tag.
    """
    found, plant = np.zeros(resent.shape, np.int64), heard.max(axis=1)
    for name, (columns, witnesses) in senders.items():
        own, again = heard[:, witnesses].max(axis=1), np.asarray(resent[:, columns].any(axis=1))
        habit = habits.setdefault(name, Habit())
        found[:, columns] = habit.judge(own, plant, again, least)[:, None]
    return found
