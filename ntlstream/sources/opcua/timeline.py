"""Turns what a server reports into changes on the plant's clock. It does no input or output.

1. A value counts from its own stamp: the source's, else the server's, else when it arrived.
2. A stamp marks the last change, so a value that is found on connecting may be years old. It is
   current, and counts from where the record has got to.
3. Each node's newest stamp is kept, so what both history and a subscription give is taken once.
   A new value or status under a stamp that is not newer counts from when it arrived.
4. While nothing changes, keep-alives say so. They follow the clock of the plant's stamps.
"""

import math
from collections.abc import Iterable
from statistics import median_low
from typing import NamedTuple

import msgspec
from asyncua import ua
from msgspec.structs import replace

from ntlstream.config.schema import Config
from ntlstream.sources.opcua.connection import plain
from ntlstream.sources.payloads.changes import BAD, Change
from ntlstream.sources.payloads.decode import CLOCK_ALLOWANCE
from ntlstream.sources.stamps import LATEST
from ntlstream.times import DAY, MINUTE, SECOND, from_datetime

UNSET_BEFORE = 10_957 * DAY  # the year 2000; a clock that was never set starts in 1601 or 1970
PUNCTUAL = MINUTE  # stamps this near the wall clock agree with it
ON_ITS_WAY = 2 * SECOND  # how long a change may take from being sampled to being published
MOST_KEEP_ALIVES = 1_000  # at once
MAX_WORD = 200

_SET = range(UNSET_BEFORE, LATEST)  # the standard has a latest time too, for "none"


class Reported(NamedTuple):
    stamp: int | None
    tag: str
    value: float | str


def reported(tag: str, data: ua.DataValue, by_server: bool) -> Reported:
    moment = None if by_server else data.SourceTimestamp
    stamp = from_datetime(moment) if moment else 0
    if stamp not in _SET and data.ServerTimestamp:
        stamp = from_datetime(data.ServerTimestamp)
    value = plain(data)
    if isinstance(value, bool | int | float):
        value = float(value) if math.isfinite(value) else BAD
    elif isinstance(value, str):
        value = value[:MAX_WORD].encode(errors="replace").decode()
    else:
        value = BAD if value is None else f"not read: {type(value).__name__}"
    return Reported(stamp if stamp in _SET else None, tag, value)


def stamp_of(value: Reported) -> int:
    """One that has none comes last."""
    return value.stamp or 2**62


class _Note(msgspec.Struct, array_like=True):
    """The order of the fields is the stored format."""

    until: int = 0  # on the plant's clock: all changes so far are known. 0 before the first
    lead: int = 0  # of the plant's clock over the wall clock
    has_history: bool = False  # every node has
    newest: dict[str, tuple[int, float | str]] = {}  # by tag: those since the note before


class Timeline:
    def __init__(self, config: Config, notes: Iterable[bytes], stored_until: int = 0) -> None:
        """With no notes, it carries on after the stored rows."""
        assert config.source
        self._period, self._every_stamp = config.period, not config.by_exception
        self._slack = max(config.source.lateness, ON_ITS_WAY)
        self._age_limit = config.age_limit("")
        self.state = _Note()
        self.newest: dict[str, tuple[int, float | str]] = {}
        for note in notes:
            self.state = msgspec.msgpack.decode(note, type=_Note)
            self.newest |= self.state.newest
        self._earliest = stored_until + 1 if stored_until and not self.state.until else 0
        self.state.until, self.state.newest = self.state.until or self._earliest, {}

    @property
    def _oldest(self) -> int:
        """A change from before this would be late."""
        return max(self.state.until - self._slack, self._earliest)

    def begin(self, first: list[Reported], later: list[Reported], now: int) -> list[Reported]:
        """Starts the record at the first change, or at the values that came just before it."""
        start = min([now, *map(stamp_of, later)])
        recent = (at for at in map(stamp_of, first) if 0 <= start - at <= self._age_limit)
        until = self.state.until = max(recent, default=start)
        self.state.lead = start - now
        return [each._replace(stamp=min(stamp_of(each), until)) for each in first]

    def begin_history(self, start: int, standing: list[Reported]) -> list[Change]:
        """Carries on from `start`, with the values that stood then."""
        self.state.until = self._earliest = start
        for each in standing:
            self._remember(each.tag, stamp_of(each), each.value)
        return [Change(start, each.tag, each.value) for each in standing]

    def is_news(self, each: Reported) -> bool:
        """Whether the node may have changed since it was last heard of."""
        return each.stamp is None or each.stamp > self.newest.get(each.tag, (0,))[0]

    def known_until(self, tag: str) -> int:
        """Its changes up to this instant are in the record."""
        return max(self.newest.get(tag, (0,))[0], self._oldest - 1)

    def from_the_past(self, values: Iterable[Reported], now: int) -> list[Change]:
        """For history, and the values that are found on connecting. Each node's come in order."""
        until, oldest = self.state.until, self._oldest
        changes = self._changes(values, now)
        changes = [each if each.time >= oldest else each._replace(time=until) for each in changes]
        self._advance(changes, now)
        return changes

    def as_they_happen(self, values: Iterable[Reported], now: int) -> list[Change]:
        changes, state = self._changes(values, now), self.state
        if changes:
            latest = median_low({tag: time for time, tag, _ in changes}.values())
            if abs(latest - now) <= PUNCTUAL:  # which also undoes what a stray stamp has done
                state.lead, state.until = latest - now, min(state.until, now + PUNCTUAL)
            elif state.until < latest <= now + CLOCK_ALLOWANCE:
                state.lead = latest - now
            self._advance(changes, now)
        return changes

    def end(self, tags: Iterable[str]) -> list[Change]:
        """Nothing is known of these from here on."""
        tags = [tag for tag in tags if self.newest.get(tag, (0, 0))[1] != BAD]
        for tag in tags:
            self._remember(tag, self.newest.get(tag, (0,))[0], BAD)
        return [Change(self.state.until + 1, tag, BAD) for tag in tags]

    def keep_alives(self, now: int) -> list[int]:
        """The times to say that nothing has changed until, so close that no value ages between.

        Stamps far from the wall clock may be a recording's, which a pause must not make late.
        """
        state, step = self.state, max(self._age_limit, self._period)
        every = max(min(self._period, MINUTE), SECOND) if abs(state.lead) <= PUNCTUAL else MINUTE
        if not state.until or (at := now + state.lead - ON_ITS_WAY) < state.until + every:
            return []
        times, state.until = range(at, state.until, -step)[:MOST_KEEP_ALIVES], at
        return list(reversed(times))

    def take_note(self) -> bytes:
        note, self.state.newest = msgspec.msgpack.encode(self.state), {}
        return note

    def summary(self) -> bytes:
        return msgspec.msgpack.encode(replace(self.state, newest=self.newest))

    def _changes(self, values: Iterable[Reported], now: int) -> list[Change]:
        changes, arrived = [], max(now + self.state.lead, self.state.until)
        for stamp, tag, value in values:
            known, was = self.newest.get(tag, (0, None))
            if stamp is not None and stamp > now + CLOCK_ALLOWANCE:
                changes.append(Change(stamp, tag, value))  # to be rejected, and told of
            elif stamp is not None and stamp > known:
                # History may hold every sample, where the subscription gave only the changes.
                if value != was or stamp > self.state.until or self._every_stamp:
                    changes.append(Change(stamp, tag, value))
                self._remember(tag, stamp, value)
            elif value != was or (stamp is None and self._every_stamp):
                changes.append(Change(max(arrived, known), tag, value))
                self._remember(tag, known, value)
        return changes

    def _remember(self, tag: str, stamp: int, value: float | str) -> None:
        self.newest[tag] = self.state.newest[tag] = stamp, value

    def _advance(self, changes: list[Change], now: int) -> None:
        times = (each.time for each in changes if each.time <= now + CLOCK_ALLOWANCE)
        self.state.until = max(self.state.until, max(times, default=0))
