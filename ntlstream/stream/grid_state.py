"""The grid's snapshot. The names of the fields are the stored format, and so are those of the
structs inside it. Release 0.1.0 stored the fields up to `stamps`.
"""

import zlib
from itertools import accumulate

import msgspec

from ntlstream.errors import UserError
from ntlstream.stream.cells import NEVER, Cells, Packed
from ntlstream.stream.senders import SendersState
from ntlstream.stream.silence import Habit
from ntlstream.stream.watermark import ClockGuard

VERSION = 2  # release 0.1.0 stored 1, which is compressed


class Progress(msgspec.Struct):
    """A live partition's, from poll to poll."""

    newest: int = NEVER  # its newest stamp at the last poll
    spoke: bool = False  # in this poll
    stuck: int = 0  # for how long its readings have brought it no further


class GridState(msgspec.Struct):
    tags: list[str] = []
    closed: int = NEVER  # rows up to this instant take no more readings
    emitted: int = NEVER  # rows up to this instant have been handed out
    cells: Packed = (b"", b"", b"")  # the held readings, then each partition's open ones
    clocks: dict[str, tuple[int, bool, Packed]] = {}  # newest, idle and unconfirmed
    stamps: bytes = b""  # of the cells, if any came late
    counts: dict[str, int] = {}  # of each partition's open cells
    polling: bool = False  # live readings have come, and their `Polled` has not
    lead: int | None = None  # of the plant's time over the wall clock, when it last advanced
    guard: ClockGuard = msgspec.field(default_factory=ClockGuard)
    early: dict[str, Packed] = {}  # each partition's readings of this poll that are a little ahead
    progress: dict[str, Progress] = {}
    senders: SendersState | None = None
    habits: dict[str, Habit] = {}
    silent_for: list[int] = []
    breaches: tuple[Packed, bytes] = ((b"", b"", b""), b"")  # with their stamps

    def put_cells(self, held: Cells, opened: dict[str, Cells], breaches: Cells) -> None:
        self.breaches = breaches.packed(), breaches.stamp.astype("<i8").tobytes()
        cells = Cells.concat([held, *opened.values()])
        self.cells, self.counts = cells.packed(), {name: len(own) for name, own in opened.items()}
        late = cells.stamp is not cells.time and (cells.stamp != cells.time).any()
        self.stamps = cells.stamp.astype("<i8").tobytes() if late else b""

    def take_cells(self) -> tuple[Cells, dict[str, Cells]]:
        cells = Cells.unpacked(self.cells, self.stamps)
        held, opened = cells.split(self.emitted)
        counts = self.counts or {name: len(opened) for name in sorted(self.clocks)[:1]}
        ends = accumulate(counts.values())
        return held, {
            name: opened[end - count : end]
            for (name, count), end in zip(counts.items(), ends, strict=True)
        }

    def encode(self) -> bytes:
        return bytes([VERSION]) + msgspec.msgpack.encode(self)

    @staticmethod
    def decode(snapshot: bytes) -> "GridState":
        if snapshot[:1] not in (b"\1", bytes([VERSION])):
            raise UserError("The stored state is from another release of ntlstream. Upgrade.")
        packed = snapshot[1:] if snapshot[0] == VERSION else zlib.decompress(snapshot[1:])
        return msgspec.msgpack.decode(packed, type=GridState)
