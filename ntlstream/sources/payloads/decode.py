"""Turns one partition's messages into readings. A bad value never spoils those around it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import compress
from operator import itemgetter
from typing import Any

import numpy as np

from ntlstream.config.inputs import PayloadSettings
from ntlstream.config.schema import Config
from ntlstream.records import Ints, Readings, Rejection
from ntlstream.sources.names import MAX_NAME, TagNames
from ntlstream.sources.payloads.flat_rows import MAX_NAMES, FlatRows
from ntlstream.sources.payloads.mapper import NUMBERS, USUAL_QUALITY, Mapper
from ntlstream.sources.payloads.message import (
    Historical,
    LossError,
    Parser,
    RawMessage,
    UnreadableError,
)
from ntlstream.sources.stamps import LATEST, from_epoch, from_local
from ntlstream.stream.grid import MAX_TAGS
from ntlstream.stream.words import VOID, meanings, squeezed
from ntlstream.times import HOUR, format_instant, from_datetime

CLOCK_ALLOWANCE = HOUR  # how far a sender's clock may be ahead of ours
MAX_BYTES = 8 << 20
MAX_SAMPLE = 512

_Stamped = tuple[int, dict[str, Any]]


@dataclass
class Unused:
    """What arrived in readable messages and gave no reading, up to `MAX_TAGS` of each."""

    unlisted: set[str] = field(default_factory=set)  # names that are not under `tags`
    words: dict[str, str] = field(default_factory=dict)  # a tag's first value that is no number


class MessageDecoder:
    def __init__(self, config: Config, partition: str, parser: Parser) -> None:
        self.unused = Unused()
        self.losses: list[str] = []  # messages that never arrived, in words; the caller empties it
        self._config = config
        self._payload = config.source.payload if config.source else PayloadSettings()
        self._lateness = config.source.lateness if config.source else 0
        self._partition = partition
        self._parsers = parser, Mapper(PayloadSettings())
        self._senders = parser.senders if isinstance(parser, Mapper) else None
        self._names = TagNames(config)
        self._words = meanings(config.states)
        self._previous: int | None = None
        self._problems: dict[str, Rejection] = {}
        self._time_field = parser.flat_time_field if isinstance(parser, Mapper) else None
        self._last_names: list[str] = []
        self._flat: tuple[FlatRows, tuple[str, ...], Ints] | None = None

    def decode(
        self, messages: Sequence[RawMessage], not_after: int
    ) -> tuple[Readings, list[Rejection]]:
        """The messages' readings in order, and one rejection for each kind of problem."""
        if (readings := self._as_flat_rows(messages, not_after)) is not None:
            return readings, []
        collector = _Collector(self._names, self._words, self.unused)
        self._problems = {}
        for message in messages:
            try:
                groups = self._groups(message, not_after)
            except UnreadableError as error:
                self._reject(str(error), str(error), message)
                continue
            for time, values in self._in_order(groups) if len(groups) > 1 else groups:
                collector.add(time, values)
                self._previous = time
        if self._senders:
            self._senders.save()
        if not any(message.replayed for message in messages):
            self._prepare_flat_rows(*collector.layout, collector.tags)
        readings = collector.readings(self._partition, self._config.by_exception)
        return readings, list(self._problems.values())

    def _prepare_flat_rows(
        self, names: list[str], places: list[int], tags: tuple[str, ...]
    ) -> None:
        """Turns on the `FlatRows` fast path once two batches have ended with the same names."""
        known = self._flat and self._flat[0].names == names
        plain = 0 < len(names) <= MAX_NAMES and not set(names) & set(USUAL_QUALITY)
        if self._time_field and plain and names == self._last_names and not known:
            with suppress(ValueError):
                self._flat = FlatRows(self._time_field, names), tags, np.array(places)
        self._last_names = names

    def _as_flat_rows(self, messages: Sequence[RawMessage], not_after: int) -> Readings | None:
        """The fast path. None if anything is unusual, and the general path then takes over."""
        texts = [each.value for each in messages if not each.replayed]
        if not self._flat or not 0 < len(texts) == len(messages):
            return None
        rows, tags, places = self._flat
        if max(map(len, texts)) > MAX_BYTES or (found := rows.read(texts)) is None:
            return None
        before, times = self._previous, []
        with suppress(UnreadableError):
            for stamp in found[0]:
                self._previous = self._instant(stamp, not_after)
                times.append(self._previous)
        if len(times) < len(texts) or max(times) > not_after:
            self._previous = before
            return None
        time, tag = np.array(times, np.int64).repeat(len(places)), np.tile(places, len(times))
        return _usable(Readings(self._partition, tags, time, tag, found[1]), with_voids=False)

    def _groups(self, message: RawMessage, not_after: int) -> list[_Stamped]:
        if len(message.value) > MAX_BYTES:
            raise UnreadableError(f"the message is over {MAX_BYTES:,} bytes. Send smaller batches")
        groups = []
        for group in self._parsers[message.replayed](message):
            try:
                if isinstance(group, UnreadableError):
                    raise group
                time = self._instant(group[0], not_after)
            except LossError as loss:
                self.losses.append(str(loss))
                continue
            except UnreadableError as error:
                self._reject(str(error), str(error), message)
                continue
            if time <= not_after and len(group) == 3 and self._senders:
                groups.append((time, self._senders.named(group[2], time, group[1])))
            elif time <= not_after:
                groups.append((time, group[1]))
            else:
                detail = f"stamped {format_instant(time)}, ahead of this machine's clock"
                self._reject("future", f"{detail}. Check both clocks, and files.timezone", message)
        return groups

    def _in_order(self, groups: list[_Stamped]) -> list[_Stamped]:
        """Sorts one message's groups by time.

        A sender that reports by exception may restate a value with the stamp of its last change,
        hours ago. That would be late, so the value is given the message's newest stamp instead.
        A historical value is not restated, and keeps its stamp.
        """
        groups.sort(key=itemgetter(0))
        if past := [group for group in groups if type(group[1]) is Historical]:
            live = [group for group in groups if type(group[1]) is not Historical]
            return sorted(past + (self._in_order(live) if live else []), key=itemgetter(0))
        newest = groups[-1][0]
        if not self._config.by_exception or groups[0][0] >= newest - self._lateness:
            return groups
        last = {name: (time, value) for time, values in groups for name, value in values.items()}
        current = {name: value for name, (_, value) in last.items()}
        passed = (self._previous or 0) - self._lateness
        changed = [
            (time, values)
            for time, values in groups
            if time >= passed or any(last[name][0] != time for name in values)
        ]
        return [*changed, (newest, current)]

    def _reject(self, kind: str, detail: str, message: RawMessage) -> None:
        first = self._problems.get(kind)
        self._problems[kind] = Rejection(
            self._partition,
            "future" if kind == "future" else "unreadable",
            first.detail if first else detail,
            first.count + 1 if first else 1,
            first.sample if first else message.value[:MAX_SAMPLE],
        )

    def _instant(self, stamp: object, not_after: int) -> int:
        if stamp is None:
            path = self._payload.time_field[0]
            raise UnreadableError(f'no "{path}". Check source.payload.time_field')
        try:
            if isinstance(stamp, str):
                time = self._from_text(stamp.strip(), not_after)
            elif isinstance(stamp, datetime):
                time = self._from_moment(stamp, not_after)
            elif isinstance(stamp, int | float) and not isinstance(stamp, bool):
                time = from_epoch(stamp)
            else:
                time = -1
        except (ValueError, OverflowError):
            raise UnreadableError(
                "the time is not ISO 8601 or an epoch number. Check source.payload.time_format"
            ) from None
        if not 0 <= time < LATEST:
            raise UnreadableError("the time is not between 1970 and 2200. Check the sender's clock")
        return time

    def _from_text(self, stamp: str, not_after: int) -> int:
        spelling = self._payload.time_format
        if spelling and not (stamp.endswith("Z") and stamp[4:5] + stamp[10:11] == "-T"):
            return self._from_moment(datetime.strptime(stamp, spelling), not_after)  # noqa: DTZ007
        if stamp.replace(".", "", 1).isdigit():
            return from_epoch(int(stamp) if stamp.isdigit() else float(stamp))
        return self._from_moment(datetime.fromisoformat(stamp), not_after)

    def _from_moment(self, moment: datetime, not_after: int) -> int:
        if moment.tzinfo:
            return from_datetime(moment)
        first, second = from_local(moment, self._config.files.timezone)
        near = not_after - CLOCK_ALLOWANCE if self._previous is None else self._previous
        return second if second > first and abs(second - near) <= abs(first - near) else first


def _usable(readings: Readings, *, with_voids: bool) -> Readings:
    """Drops readings that have no number or no tag, and then tags that have no reading."""
    time, tag, value = readings.time, readings.tag, readings.value
    keep = np.isfinite(value) | (value == VOID) if with_voids else np.isfinite(value)
    keep &= tag >= 0
    if not keep.all():
        time, tag, value = time[keep], tag[keep], value[keep]
    tags, used = readings.tags, np.bincount(tag, minlength=len(readings.tags)) > 0
    if not used.all():
        tags, tag = tuple(compress(tags, used)), (used.cumsum() - 1)[tag]
    return Readings(readings.partition, tags, time, tag, value)


class _Collector:
    """Gathers values in flat lists, so that a message costs no array of its own."""

    def __init__(self, names: TagNames, words: dict[str, float], unused: Unused) -> None:
        self._names, self._words, self._unused = names, words, unused
        self._tags: dict[str, int] = {}
        self._indices: dict[str, int] = {}  # by the name as written; -1 if it is no tag
        self.layout: tuple[list[str], list[int]] = [], []
        self._times: list[int] = []
        self._counts: list[int] = []
        self._tag: list[int] = []
        self._values: list[Any] = []

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(self._tags)

    def add(self, time: int, values: dict[str, Any]) -> None:
        names = list(values)
        if names != self.layout[0]:
            self.layout = names, [self._index(name) for name in names]
        self._times.append(time)
        self._counts.append(len(names))
        self._tag += self.layout[1]
        if NUMBERS.issuperset(map(type, values.values())):
            self._values += values.values()
        else:
            self._values += [self._number(name, value) for name, value in values.items()]

    def readings(self, partition: str, with_voids: bool) -> Readings:
        try:
            value = np.array(self._values, np.float64)
        except OverflowError:  # a whole number of hundreds of digits
            value = np.array([v if abs(v) < 1e308 else VOID for v in self._values], np.float64)
        tag = np.array(self._tag, np.int64)
        time = np.repeat(np.array(self._times, np.int64), self._counts)
        return _usable(Readings(partition, self.tags, time, tag, value), with_voids=with_voids)

    def _index(self, written: str) -> int:
        if written not in self._indices:
            tag, unlisted = self._names.tag(written), self._unused.unlisted
            index = -1 if tag is None else self._tags.setdefault(tag, len(self._tags))
            self._indices[written] = index
            if tag is None and len(unlisted) < MAX_TAGS and not self._names.is_excluded(written):
                unlisted.add(written[:MAX_NAME])
        return self._indices[written]

    def _number(self, name: str, value: Any) -> float:
        if value is None or self._indices[name] < 0:
            return math.nan
        if isinstance(value, str) and (word := squeezed(value)) in self._words:
            return self._words[word]
        try:
            return float(value)
        except (TypeError, ValueError, OverflowError):
            if len(self._unused.words) < MAX_TAGS:
                shown = value[:60] if isinstance(value, str) else type(value).__name__
                self._unused.words.setdefault(name[:MAX_NAME], shown)
            return VOID
