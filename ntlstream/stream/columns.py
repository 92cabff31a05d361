"""Gives each tag its column of the grid, in order of first appearance."""

from dataclasses import replace

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.records import Ints, Readings
from ntlstream.stream.cells import Cells
from ntlstream.stream.words import ANY_TAG

MAX_TAGS = 5_000


class Columns:
    def __init__(self, config: Config) -> None:
        self.tags = config.chosen_tags
        self._fixed = bool(self.tags)
        self._numbers = {tag: column for column, tag in enumerate(self.tags)}
        self._all = np.arange(len(self.tags))

    def of(self, tags: tuple[str, ...]) -> Ints:
        """Each tag's column, which a new tag is given if it can be; else -1."""
        if tags == self.tags:
            return self._all
        if not self._fixed and (unknown := [tag for tag in tags if tag not in self._numbers]):
            for tag in unknown[: MAX_TAGS - len(self._numbers)]:
                self._numbers.setdefault(tag, len(self._numbers))
            self.tags, self._all = tuple(self._numbers), np.arange(len(self._numbers))
        return np.array([self._numbers.get(tag, -1) for tag in tags], np.int64)

    def known(self, tags: tuple[str, ...]) -> Ints:
        """The columns of those that have one."""
        if tags == self.tags:
            return self._all
        return np.array([self._numbers[tag] for tag in tags if tag in self._numbers], np.int64)

    def cells(self, readings: Readings) -> Cells:
        """Without the readings of tags that get no column."""
        if readings.tags == self.tags:
            return Cells(readings.time, readings.tag, readings.value, readings.time)
        columns = self.of(readings.tags)
        cells = Cells(readings.time, columns[readings.tag], readings.value, readings.time)
        return cells if (columns >= 0).all() else cells[cells.column >= 0]

    def spread(self, readings: Readings, columns: Ints) -> Readings:
        """Replaces each reading of `ANY_TAG` with one for each of these columns."""
        meant = [self.tags[column] for column in columns]
        tags = tuple(dict.fromkeys(tag for tag in (*readings.tags, *meant) if tag != ANY_TAG))
        place = {tag: index for index, tag in enumerate(tags)}
        index = np.array([place.get(tag, -1) for tag in readings.tags])[readings.tag]
        counts = np.where(index < 0, len(meant), 1)
        tag = index.repeat(counts)
        tag[tag < 0] = np.tile([place[each] for each in meant], np.count_nonzero(index < 0))
        time, value = readings.time.repeat(counts), readings.value.repeat(counts)
        return replace(readings, tags=tags, time=time, tag=tag, value=value)
