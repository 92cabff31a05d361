"""Gathers the names and values of a partition's messages into `Readings`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from ntlstream.records import Readings
from ntlstream.sources.names import MAX_NAME, TagNames
from ntlstream.sources.payloads.mapper import NUMBERS
from ntlstream.stream.columns import MAX_TAGS
from ntlstream.stream.words import ALIVE, ANY_TAG, VOID, squeezed


@dataclass
class Unused:
    """What arrived in readable messages and gave no reading, up to `MAX_TAGS` of each."""

    unlisted: set[str] = field(default_factory=set)  # names that are not under `tags`
    words: dict[str, str] = field(default_factory=dict)  # a tag's first value that is no number


def usable(readings: Readings, *, with_voids: bool, marks: Sequence[int] = ()) -> Readings:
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
    return replace(readings, tags=tags, time=time, tag=tag, value=value)


class Collector:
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
        if len(values) == 1:  # as in most formats that stamp each value
            ((name, value),) = values.items()
            index = self._index(name)
            self.layout = [name], [index]
            self._times.append(time)
            self._counts.append(1)
            self._tag.append(index)
            self._values.append(value if type(value) in NUMBERS else self._number(name, value))
            return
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

    def add_each(self, times: list[int], names: list[str], values: list[Any]) -> None:
        """Of messages that hold one reading each."""
        for name in dict.fromkeys(names):
            self._index(name)
        self._times += times
        self._counts += [1] * len(times)
        self._tag += map(self._indices.__getitem__, names)
        self._values += [
            value if type(value) in NUMBERS else self._number(name, value)
            for name, value in zip(names, values, strict=True)
        ]
        self._message_start = len(self._tag)

    def is_reading(self, name: str, value: Any) -> bool:
        """Whether the name is a tag's, and the value stands for a number."""
        return self._index(name) >= 0 and math.isfinite(self._number(name, value))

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

    def readings(self, partition: str, received: int | None, with_voids: bool) -> Readings:
        try:
            value = np.array(self._values, np.float64)
        except OverflowError:  # a whole number of hundreds of digits
            value = np.array([VOID if abs(v) >= 1e308 else v for v in self._values], np.float64)
        tag = np.array(self._tag, np.int64)
        time = np.repeat(np.array(self._times, np.int64), self._counts)
        tags = self.tags
        together = [tuple(tags[at] for at in set(each) if at >= 0) for each in self._together]
        readings = Readings(partition, tags, time, tag, value, received, together)
        return usable(readings, with_voids=with_voids, marks=self._marks)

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
