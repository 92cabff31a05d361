"""By exception, finds the messages that bring no news but show that their sender is there.

A heartbeat restates a steady value under its first stamp, and a keep-alive has no values. Either
gives `ALIVE` marks, at the time when the message was sent.
"""

from collections.abc import Hashable
from typing import Any

from ntlstream.stream.columns import MAX_TAGS
from ntlstream.stream.words import ANY_TAG
from ntlstream.times import MILLISECOND

Stamped = tuple[int, dict[str, Any]]


class Liveness:
    """One partition's. After a restart it takes a message or two to know the senders again."""

    def __init__(self, lateness: int) -> None:
        self._lateness = lateness
        self._newest: dict[str, tuple[int, Any]] = {}  # each name's stamp and value
        self._names: dict[Hashable, set[str]] = {}  # by writer
        self._offset = 0  # of the last new stamp from the broker's time for its message

    def restated(
        self, groups: list[Stamped], sent: int | None, broker_time: int | None
    ) -> tuple[int, list[str]] | None:
        """The names whose values are restated, if any, and when that was.

        `groups` are one message's, in order of time. `sent` is its own time, if it states one.
        """
        names, advanced, newest = [], False, self._newest
        for time, values in groups:
            for name, value in values.items():
                if (known := newest.get(name)) is None:
                    if len(newest) < 2 * MAX_TAGS:
                        newest[name] = time, value
                elif known == (time, value):
                    names.append(name)
                elif time >= known[0]:
                    newest[name], advanced = (time, value), advanced or time > known[0]
        stamp = groups[-1][0]
        if advanced and broker_time:
            self._offset = stamp - broker_time * MILLISECOND
        if not names:
            return None
        if advanced:
            return stamp, names
        at = sent if sent and sent > stamp else self.by_broker(broker_time)
        return (at if at and at > stamp + self._lateness else stamp), names

    def by_broker(self, broker_time: int | None) -> int | None:
        """The broker's time for a message, as the sender's clock would have it."""
        return broker_time and broker_time * MILLISECOND + self._offset

    def note_writer(self, writer: Hashable, groups: list[Stamped]) -> None:
        if writer in self._names or len(self._names) < MAX_TAGS:
            own = self._names.setdefault(writer, set())
            own.update(name for _, values in groups for name in values if name in self._newest)

    def kept_alive_by(self, writer: Hashable) -> list[str]:
        return sorted(self._names.get(writer) or [ANY_TAG])
