"""Turns one partition's messages into readings. A bad value never spoils those around it."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from math import isnan
from operator import itemgetter, lt
from typing import Any

import numpy as np

from ntlstream.config.inputs import PayloadSettings
from ntlstream.config.schema import Config
from ntlstream.records import Ints, Readings, Rejection
from ntlstream.sources.names import TagNames
from ntlstream.sources.payloads.collector import Collector, Unused, usable
from ntlstream.sources.payloads.flat_rows import MAX_NAMES, FlatRows
from ntlstream.sources.payloads.liveness import Liveness, Stamped
from ntlstream.sources.payloads.mapper import USUAL_QUALITY, Mapper
from ntlstream.sources.payloads.message import LossError, Parser, RawMessage, Sent, UnreadableError
from ntlstream.sources.payloads.message_stamps import MessageStamps
from ntlstream.sources.payloads.topic_owners import topic_owners
from ntlstream.sources.payloads.topics import Devices
from ntlstream.stream.words import meanings
from ntlstream.times import HOUR, format_instant

CLOCK_ALLOWANCE = HOUR  # how far a sender's clock may be ahead of ours
MAX_BYTES = 8 << 20
MAX_SAMPLE = 512


class MessageDecoder:
    def __init__(self, config: Config, partition: str, parser: Parser, live: bool = False) -> None:
        """Only a `live` decoder gives `ALIVE` marks, and keeps MQTT topics from being mixed."""
        self.unused = Unused()
        self.losses: list[str] = []  # messages that never arrived, in words; the caller empties it
        self._config = config
        payload = config.source.payload if config.source else PayloadSettings()
        self._stamps = MessageStamps(payload, config.files.timezone)
        lateness = config.source.lateness if config.source else 0
        self._liveness = Liveness(lateness) if live and config.by_exception else None
        self._owners = topic_owners(config) if live else None
        self._devices = Devices() if self._liveness and payload.format == "value" else None
        self._partition = partition
        self._parsers = parser, Mapper(PayloadSettings())
        self._mapper = parser if isinstance(parser, Mapper) else None
        self._gateway_names = self._mapper and self._mapper.names
        self._names = TagNames(config)
        self._words = meanings(config.states)
        self._problems: dict[str, Rejection] = {}
        self._rejected = 0
        self._time_field = self._mapper and self._mapper.flat_time_field
        self._last_names: list[str] = []
        self._flat: tuple[FlatRows, tuple[str, ...], Ints] | None = None
        self._flat_is_whole = False  # each of its names is a tag, and they are all the tags

    def decode(
        self, messages: Sequence[RawMessage], not_after: int, received: int | None = None
    ) -> tuple[Readings, list[Rejection]]:
        """The messages' readings in order, and one rejection for each kind of problem.

        Flat rows and lone readings have fast paths, which give up if anything is unusual.
        """
        self._stamps.now = not_after - CLOCK_ALLOWANCE
        texts = [each.value for each in messages if not each.replayed]
        usual = 0 < len(texts) == len(messages) and max(map(len, texts)) <= MAX_BYTES
        if usual and (readings := self._as_flat_rows(messages, texts, not_after, received)):
            return readings, []
        collector = Collector(self._names, self._words, self.unused)
        self._problems = {}
        if not (usual and self._collect_lone_readings(collector, messages, not_after)):
            self._collect(collector, messages, not_after)
        if self._gateway_names:
            self._gateway_names.save()
        if self._owners:
            self._owners.save()
        if len(texts) == len(messages):
            self._prepare_flat_rows(*collector.layout, collector.tags)
        readings = collector.readings(self._partition, received, self._config.by_exception)
        if self._devices:
            readings = self._devices.link(readings)
        return readings, list(self._problems.values())

    def _collect(
        self, collector: Collector, messages: Sequence[RawMessage], not_after: int
    ) -> None:
        for message in messages:
            try:
                groups, sent = self._groups(message, not_after)
            except UnreadableError as error:
                self._reject(str(error), str(error), message)
                continue
            self._collect_message(collector, message, groups, sent, not_after)

    def _collect_message(
        self,
        collector: Collector,
        message: RawMessage,
        groups: list[Stamped],
        sent: list[Sent],
        not_after: int,
    ) -> None:
        if self._owners:
            owned = [(t, self._owned(collector, message, t, values)) for t, values in groups]
            if groups and not (groups := [each for each in owned if each[1]]):
                return
        for time, values in groups:
            collector.add(time, values)
            self._stamps.previous = time
        collector.end_message()
        if self._liveness and not message.replayed:
            for time, names in self._marks(self._liveness, message, groups, sent, not_after):
                collector.mark(time, names)

    def _owned(
        self, collector: Collector, message: RawMessage, time: int, values: dict[str, Any]
    ) -> dict[str, Any]:
        """The values but for those whose names are another topic's, which are rejected."""
        assert self._owners
        if not (refused := self._owners.refused(message.key, time, values, collector.is_reading)):
            return values
        if lost := [name for name in refused if collector.is_reading(name, values[name])]:
            detail = self._owners.in_words(message.key, lost[0], refused[lost[0]])
            self._reject("mixed", detail, message, len(lost))
        return {name: value for name, value in values.items() if name not in refused}

    def _collect_lone_readings(
        self, collector: Collector, messages: Sequence[RawMessage], not_after: int
    ) -> bool:
        found = self._mapper and self._mapper.lone_readings(messages)
        if not found or not (times := self._times(found.stamps, not_after)):
            return False
        each = zip(messages, times, found.names, found.values, strict=True)
        if self._liveness:
            for message, time, name, value in each:
                self._collect_message(collector, message, [(time, {name: value})], [], not_after)
            return True
        self._stamps.previous, names, values = times[-1], found.names, found.values
        if self._owners:
            kept = [self._owned(collector, m, time, {name: v}) for m, time, name, v in each]
            times, names = list(compress(times, kept)), list(compress(names, kept))
            values = list(compress(values, kept))
        collector.add_each(times, names, values)
        return True

    def _times(self, stamps: list[object], not_after: int) -> list[int] | None:
        """None if any would be rejected."""
        try:
            times = self._stamps.instants(stamps)
        except UnreadableError:
            return None
        return times if max(times) <= not_after else None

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

    def _as_flat_rows(
        self,
        messages: Sequence[RawMessage],
        texts: list[bytes],
        not_after: int,
        received: int | None,
    ) -> Readings | None:
        if not self._flat:
            return None
        (rows, tags, places), key = self._flat, messages[0].key
        if self._owners and not (
            all(each.key == key for each in messages) and self._owners.is_alone(key, rows.names)
        ):
            return None
        if not (found := rows.read(texts)) or not (times := self._times(found[0], not_after)):
            return None
        if self._liveness and not all(map(lt, [self._stamps.previous or 0, *times], times)):
            return None  # some are restated
        self._stamps.previous, value = times[-1], found[1]
        if self._owners:  # the last row shows until when this topic has brought the names
            last = zip(rows.names, value[-len(places) :].tolist(), places.tolist(), strict=True)
            known = {name: each for name, each, place in last if place >= 0 and not isnan(each)}
            self._owners.refused(key, times[-1], known, lambda *_: True)
        time = np.array(times, np.int64).repeat(len(places))
        tag = np.tile(places, len(times)) if len(times) > 1 else places.copy()
        readings = Readings(self._partition, tags, time, tag, value, received)
        whole = self._flat_is_whole and not np.count_nonzero(np.isnan(value))
        return readings if whole else usable(readings, with_voids=False)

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
                time = self._stamps.instant(group[0])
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
                stated = self._stamps.instant(sent[-1].stamp)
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
