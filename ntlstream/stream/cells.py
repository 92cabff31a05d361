"""Readings as the grid holds them, and what it does with arrays of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ntlstream.records import Flags, Floats, Ints

NEVER = -(2**62)

Packed = tuple[bytes, bytes, bytes]  # time, column and value


@dataclass(slots=True)  # not frozen, which would take three times as long to make
class Cells:
    """Readings whose tags are columns of the grid. They are never changed in place."""

    time: Ints  # when it takes effect: its stamp, or the watermark if it came late
    column: Ints
    value: Floats
    stamp: Ints

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, which: slice | Flags | Ints) -> "Cells":
        time = self.time[which]
        stamp = time if self.stamp is self.time else self.stamp[which]
        return Cells(time, self.column[which], self.value[which], stamp)

    @property
    def is_value(self) -> Flags:
        """As opposed to an `ALIVE` mark."""
        return ~np.isnan(self.value)

    def compacted(self, period: int, width: int) -> "Cells":
        """Less those that another one for the same row and column outranks."""
        place = tick_numbers(self.time, period) * width + self.column
        if rising(place):
            return self
        place = 2 * place + self.is_value
        order = np.lexsort((self.stamp, place))
        return self[order[np.diff(place[order], append=NEVER) != 0]]

    def split(self, until: int) -> tuple["Cells", "Cells"]:
        """The readings that are in effect by `until`, and the later ones."""
        due = self.time <= until
        count = np.count_nonzero(due)
        if np.count_nonzero(due[:count]) < count:
            return self[due], self[~due]
        # They are in order. A small rest is copied, as a view would keep the batch in memory.
        rest = slice(count, None) if 2 * count < len(due) else np.arange(count, len(due))
        return self[:count], self[rest]

    def packed(self) -> Packed:
        if self is _NO_CELLS:
            return b"", b"", b""
        return (
            np.asarray(self.time, "<i8").tobytes(),
            np.asarray(self.column, "<i4").tobytes(),
            np.asarray(self.value, "<f8").tobytes(),
        )

    @staticmethod
    def unpacked(packed: Packed, stamps: bytes = b"") -> "Cells":
        time = np.frombuffer(packed[0], "<i8").astype(np.int64)
        return Cells(
            time,
            np.frombuffer(packed[1], "<i4").astype(np.int64),
            np.frombuffer(packed[2], "<f8").astype(np.float64),
            np.frombuffer(stamps, "<i8").astype(np.int64) if stamps else time,
        )

    @staticmethod
    def empty() -> "Cells":
        return _NO_CELLS

    @staticmethod
    def concat(parts: Sequence["Cells"]) -> "Cells":
        parts = [part for part in parts if len(part.time)]
        if len(parts) < 2:
            return parts[0] if parts else _NO_CELLS
        time = np.concatenate([part.time for part in parts])
        late = [part for part in parts if part.stamp is not part.time]
        return Cells(
            time,
            np.concatenate([part.column for part in parts]),
            np.concatenate([part.value for part in parts]),
            np.concatenate([part.stamp for part in parts]) if late else time,
        )


_NO_CELLS = Cells(_NONE := np.empty(0, np.int64), _NONE, np.empty(0), _NONE)


def run_starts(values: Ints) -> Ints:
    """Where each run of equal values begins."""
    begins = np.empty(len(values), bool)
    begins[:1] = True
    np.not_equal(values[1:], values[:-1], out=begins[1:])
    return begins.nonzero()[0]


def rising(numbers: Ints) -> bool:
    return not np.count_nonzero(numbers[1:] <= numbers[:-1])


def tick_numbers(time: Ints, period: int) -> Ints:
    """The first tick at or after each instant, counted in periods."""
    return (time + (period - 1)) // period


def newest_before(keys: Ints, stamps: Ints, known: Ints) -> Ints:
    """For each stamp, the newest among the earlier ones of its key. `known` starts each key off."""
    keys, stamps = np.concatenate([np.arange(len(known)), keys]), np.concatenate([known, stamps])
    distinct, ranks = np.unique(stamps, return_inverse=True)
    order = np.argsort(keys, kind="stable")
    running = np.maximum.accumulate((keys * len(distinct) + ranks)[order]) % len(distinct)
    before = np.empty(len(keys), np.int64)
    before[order[1:]] = distinct[running[:-1]]
    return before[len(known) :]
