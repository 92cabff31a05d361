"""Turns one partition's messages into readings. A bad value never spoils those around it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import compress
from operator import itemgetter, lt
from typing import Any

import numpy as np

from ntlstream.config.inputs import PayloadSettings
from ntlstream.config.schema import Config
from ntlstream.records import Ints, Readings, Rejection
from ntlstream.sources.names import MAX_NAME, TagNames
from ntlstream.sources.payloads.flat_rows import MAX_NAMES, FlatRows
from ntlstream.sources.payloads.liveness import Liveness, Stamped
from ntlstream.sources.payloads.mapper import NUMBERS, USUAL_QUALITY, Mapper
from ntlstream.sources.payloads.message import LossError, Parser, RawMessage, Sent, UnreadableError
from ntlstream.sources.stamps import LATEST, from_epoch, from_local
from ntlstream.stream.columns import MAX_TAGS
from ntlstream.stream.words import ALIVE, ANY_TAG, VOID, meanings, squeezed
from ntlstream.times import HOUR, format_instant, from_datetime

CLOCK_ALLOWANCE = HOUR  # how far a sender's clock may be ahead of ours
MAX_BYTES = 8 << 20
MAX_SAMPLE = 512


@dataclass
class Unused:
    """What arrived in readable messages and gave no reading, up to `MAX_TAGS` of each."""

    unlisted: set[str] = field(default_factory=set)  # names that are not under `tags`
    words: dict[str, str] = field(default_factory=dict)  # a tag's first value that is no number


class MessageDecoder:
    def __init__(self, config: Config, partition: str, parser: Parser, live: bool = False) -> None:
        """Only a `live` decoder gives `ALIVE` marks."""
        self.unused = Unused()
        self.losses: list[str] = []  # messages that never arrived, in words; the caller empties it
        self._config = config
        self._payload = config.source.payload if config.source else PayloadSettings()
        lateness = config.source.lateness if config.source else 0
        self._liveness = Liveness(lateness) if live and config.by_exception else None
        self._partition = partition
        self._parsers = parser, Mapper(PayloadSettings())
        self._gateway_names = parser.names if isinstance(parser, Mapper) else None
        self._names = TagNames(config)
        self._words = meanings(config.states)
        self._previous: int | None = None
        self._problems: dict[str, Rejection] = {}
        self._rejected = 0
        self._time_field = parser.flat_time_field if isinstance(parser, Mapper) else None
        self._last_names: list[str] = []
        self._flat: tuple[FlatRows, tuple[str, ...], Ints] | None = None
        self._flat_is_whole = False  # each of its names is a tag, and they are all the tags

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
                groups, sent = self._groups(message, not_after)
            except UnreadableError as error:
                self._reject(str(error), str(error), message)
                continue
            for time, values in groups:
                collector.add(time, values)
                self._previous = time
            collector.end_message()
            if self._liveness and not message.replayed:
                for time, names in self._marks(self._liveness, message, groups, sent, not_after):
                    collector.mark(time, names)
        if self._gateway_names:
            self._gateway_names.save()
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
                self._flat_is_whole = places == list(range(len(tags)))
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
        restated = self._liveness and not all(map(lt, [before or 0, *times], times))
        if len(times) < len(texts) or max(times) > not_after or restated:
            self._previous = before
            return None
        time = np.array(times, np.int64).repeat(len(places))
        tag = places[None].repeat(len(times), 0).ravel()  # as `tile`, but much quicker for one row
        readings = Readings(self._partition, tags, time, tag, found[1])
        whole = self._flat_is_whole and np.isfinite(found[1]).all()
        return readings if whole else _usable(readings, with_voids=False)

    def _groups(self, message: RawMessage, not_after: int) -> tuple[list[Stamped], list[Sent]]:
        """The groups come in order of time, and otherwise as they were written."""
        if len(message.value) > MAX_BYTES:
            raise UnreadableError(f"the message is over {MAX_BYTES:,} bytes. Send smaller batches")
        groups, sent, rejected = [], [], self._rejected
        for group in self._parsers[message.replayed](message):
            if isinstance(group, Sent):
                sent.append(group)
                continue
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
            if time <= not_after and len(group) == 3 and self._gateway_names:
                groups.append((time, self._gateway_names.named(group[2], time, group[1])))
            elif time <= not_after:
                groups.append((time, group[1]))
            else:
                detail = f"stamped {format_instant(time)}, ahead of this machine's clock"
                detail += ". Check both clocks, and files.timezone"
                self._reject("future", detail, message, len(group[1]))
        if len(groups) > 1:
            groups.sort(key=itemgetter(0))
        return groups, sent if rejected == self._rejected else []  # or it passes for a keep-alive

    def _marks(
        self,
        liveness: Liveness,
        message: RawMessage,
        groups: list[Stamped],
        sent: list[Sent],
        not_after: int,
    ) -> list[tuple[int, list[str]]]:
        """When the message shows which names to be unchanged."""
        stated = None
        marks: list[tuple[int, list[str]]] = []
        if sent:
            with suppress(UnreadableError):
                stated = self._instant(sent[-1].stamp, not_after)
        if groups:
            marks += filter(None, [liveness.restated(groups, stated, message.timestamp)])
            for each in sent:
                liveness.note_writer(each.writer, groups)
        elif sent and (time := stated or liveness.by_broker(message.timestamp)):
            names = [name for each in sent for name in liveness.kept_alive_by(each.writer)]
            # It does not restate them, so it does nothing for a tag with an age limit of its own.
            tags = {name: self._config.tag(self._names.tag(name) or "") for name in names}
            marks.append((time, [name for name, tag in tags.items() if tag.max_age is None]))
        return [(time, names) for time, names in marks if time <= not_after]

    def _reject(self, kind: str, detail: str, message: RawMessage, count: int = 1) -> None:
        first, self._rejected = self._problems.get(kind), self._rejected + 1
        self._problems[kind] = Rejection(
            self._partition,
            "future" if kind == "future" else "unreadable",
            first.detail if first else detail,
            count + (first.count if first else 0),
            first.sample if first else message.value[:MAX_SAMPLE],
        )

    def _instant(self, stamp: object, not_after: int) -> int:
        if stamp is None:
            path = self._payload.time_field[0]
            raise UnreadableError(f'no "{path}". Check source.payload.time_field')
        try:
            if isinstance(stamp, str):
                time = self._from_text(stamp.strip(), not_after)
            elif type(stamp) is int or isinstance(stamp, float):
                time = from_epoch(stamp)
            elif isinstance(stamp, datetime):
                time = self._from_moment(stamp, not_after)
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


def _usable(readings: Readings, *, with_voids: bool, marks: Sequence[int] = ()) -> Readings:
    """Drops readings that have no number or no tag, and then tags that have no reading.

    `marks` are the places of those that are `ALIVE`.
    """
    time, tag, value = readings.time, readings.tag, readings.value
    keep = np.isfinite(value) | (value == VOID) if with_voids else np.isfinite(value)
    if marks:
        keep[list(marks)] = True
    keep &= tag >= 0
    if not keep.all():
        time, tag, value = time[keep], tag[keep], value[keep]
    tags, used = readings.tags, np.bincount(tag, minlength=len(readings.tags)) > 0
    if not used.all():
        tags, tag = tuple(compress(tags, used)), (used.cumsum() - 1)[tag]
    return Readings(readings.partition, tags, time, tag, value, None, readings.together)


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
        self._marks: list[int] = []  # places in `_values`
        self._together: set[tuple[int, ...]] = set()
        self._message_start = 0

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

    def end_message(self) -> None:
        start, self._message_start = self._message_start, len(self._tag)
        if self._message_start - start > 1:
            self._together.add(tuple(self._tag[start:]))

    def mark(self, time: int, names: list[str]) -> None:
        if ANY_TAG in names:
            self._indices[ANY_TAG] = self._tags.setdefault(ANY_TAG, len(self._tags))
        self._times.append(time)
        self._counts.append(len(names))
        self._marks += range(len(self._tag), len(self._tag) + len(names))
        self._tag += map(self._index, names)
        self._values += [ALIVE] * len(names)
        self._message_start = len(self._tag)
        self._indices.pop(ANY_TAG, None)  # as a name in a message, it is no tag

    def readings(self, partition: str, with_voids: bool) -> Readings:
        try:
            value = np.array(self._values, np.float64)
        except OverflowError:  # a whole number of hundreds of digits
            value = np.array([VOID if abs(v) >= 1e308 else v for v in self._values], np.float64)
        tag = np.array(self._tag, np.int64)
        time = np.repeat(np.array(self._times, np.int64), self._counts)
        tags = self.tags
        together = [tuple(tags[at] for at in set(each) if at >= 0) for each in self._together]
        readings = Readings(partition, tags, time, tag, value, together=together)
        return _usable(readings, with_voids=with_voids, marks=self._marks)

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
