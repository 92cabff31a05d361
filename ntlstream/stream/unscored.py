"""Accounts for the readings that miss their rows: late ones are kept, and the rest are counted."""

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.records import Flags, Ints, Late, Rejection
from ntlstream.stream.cells import NEVER, Cells, newest_before
from ntlstream.stream.columns import MAX_TAGS, Columns
from ntlstream.stream.watermark import STRAY
from ntlstream.times import format_duration, format_instant


class Unscored:
    def __init__(self, config: Config, columns: Columns) -> None:
        self._config, self._columns = config, columns
        self._stamps = np.empty(0, np.int64)  # by exception: of each tag's newest reading
        self._ages = np.empty(0, np.int64)
        self._rejections: list[Rejection] = []

    def widen(self, ages: Ints) -> None:
        self._ages = ages
        self._stamps = np.concatenate([self._stamps, np.full(len(ages) - len(self._stamps), NEVER)])

    def take(self) -> list[Rejection]:
        found, self._rejections = self._rejections, []
        return found

    def note(self, accepted: Cells) -> None:
        if self._config.by_exception:
            np.maximum.at(self._stamps, accepted.column, _value_stamps(accepted))

    def surplus(self, partition: str, count: int) -> None:
        """So many got no column. That is a loss unless the settings leave their tags out."""
        if count and not self._config.chosen_tags:
            detail = f"more than {MAX_TAGS:,} tags. List those to watch, as in tags: [A, B]"
            self._rejections.append(Rejection(partition, "unreadable", detail, count))

    def future(self, partition: str, cells: Cells, ahead_of: str) -> None:
        if len(cells := cells[cells.is_value]):
            detail = f"{self._first(cells)}, far ahead of {ahead_of}. Check the sender's clock"
            self._rejections.append(Rejection(partition, "future", detail, len(cells)))

    def late(
        self, partition: str, cells: Cells, late: Flags, current: Flags, plant_time: int
    ) -> Flags:
        """Returns which of the cells are news, as opposed to strays and restated values.

        By exception a value is restated if it has the stamp of its tag's newest reading, or is the
        tag's first and its sender is `current`.
        """
        stray, restated = late & (cells.stamp < cells.time - STRAY), np.zeros(len(cells), bool)
        until = cells.stamp + self._ages[cells.column]
        if self._config.by_exception:
            newest = newest_before(cells.column, _value_stamps(cells), self._stamps)
            until = np.where(newest > cells.stamp, np.minimum(newest, cells.time), cells.time) - 1
            restated = late & (((newest == NEVER) & current) | (newest == cells.stamp))
        if len(unset := cells[stray & cells.is_value]):
            detail = (
                f"{self._first(unset)}, over a year before the messages around it. "
                "Check the sender's clock"
            )
            self._rejections.append(Rejection(partition, "unreadable", detail, len(unset)))
        news: Flags = ~stray & ~restated
        if len(missed := cells[which := late & news & cells.is_value]):
            lateness = self._config.source.lateness if self._config.source else 0
            detail = (
                f"{self._first(missed)}, when the data had come to {format_instant(plant_time)}; "
                f"source.lateness is {format_duration(lateness)}"
            )
            kept = Late(self._columns.tags, missed.stamp, until[which], missed.column, missed.value)
            self._rejections.append(Rejection(partition, "late", detail, len(missed), kept=kept))
        return news

    def _first(self, cells: Cells) -> str:
        return f"{self._columns.tags[cells.column[0]]} stamped {format_instant(cells.stamp[0])}"


def _value_stamps(cells: Cells) -> Ints:
    return np.where(cells.is_value, cells.stamp, NEVER)
