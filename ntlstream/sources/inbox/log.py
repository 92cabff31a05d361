"""The inbox: a bounded log of what has been received but may not be stored in rows yet.

1. It is a folder of segments, each named `FORMAT-IDENTITY-START.log`. A position counts bytes from
   the start of the first segment that it ever had. The identity tells it from any other inbox.
2. A segment is a run of frames: a mark, a length, a CRC-32C and an `Entry`. The checksum covers
   the identity and the position too, so neither stale data nor a payload can pass for a frame.
3. `append` returns once the frame is on disk. So a crash can tear only the last frame, which was
   never acknowledged, and opening cuts it off. Damage before it is passed over and reported.
4. Entries carry the receiver's notes, which thus change together with the messages. A segment
   begins with a note that sums up all before it.
5. A segment is deleted once all of it is released. Nothing is dropped to make room.

One thread appends and trims, and another reads.
"""

import fcntl
import os
import re
import secrets
import struct
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
from crc32c import crc32c

from ntlstream.errors import UserError
from ntlstream.system.durable import sync

FORMAT = 1
SEGMENT_BYTES = 4 << 20  # the newest is read whole at each connection
SEGMENTS = 8  # at least, in a full inbox

_NAME = re.compile(r"(\d+)-([0-9a-f]{14})-([0-9a-f]{16})\.log")
_MARK = b"\xf7in\n"
_HEAD = struct.Struct("<4sII")


class Entry(msgspec.Struct, array_like=True, gc=False):
    """The order of the fields is the stored format."""

    messages: list[tuple[bytes, bytes | None, int | None]] = []  # value, key and time
    losses: list[str] = []  # what never arrived before these messages, in words
    note: bytes = b""


_decode = msgspec.msgpack.Decoder(Entry).decode


class InboxError(UserError):
    """It is full, or its disk fails."""


class Inbox:
    def __init__(self, folder: Path, size: int) -> None:
        self._folder, self._size = folder, size
        self._segment_bytes = min(SEGMENT_BYTES, size // SEGMENTS)
        self._file: int | None = None  # the newest segment
        self.released = 0  # what is before this position may be deleted
        with self._on_disk(), ExitStack() as opened:
            folder.mkdir(parents=True, exist_ok=True)
            opened.callback(os.close, lock := os.open(folder, os.O_RDONLY))
            opened.callback(self._close_segment)
            try:  # a receiver that hangs may outlive its source
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InboxError(f"{folder}: is still in use. Restart the daemon.") from None
            self._open()
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def _open(self) -> None:
        folder = self._folder
        names = [found for path in folder.iterdir() if (found := _NAME.fullmatch(path.name))]
        if any(int(name[1]) > FORMAT for name in names):
            raise UserError(f"{folder}: written by a newer ntlstream. Upgrade ntlstream.")
        if len(identities := {int(name[2], 16) for name in names}) > 1:
            raise UserError(f"{folder}: holds the files of two inboxes. Remove one's.")
        self.identity = identities.pop() if names else secrets.randbits(56)
        self._starts = sorted(int(name[3], 16) for name in names)  # replaced, never changed
        if names:
            self._reopen()
        else:
            self._begin_segment(0)
            sync(folder.parent)
            sync(folder.parent.parent)

    @property
    def start(self) -> int:
        return self._starts[0]

    def _close_segment(self) -> None:
        if self._file is not None:
            os.close(self._file)
        self._file = None

    def notes(self) -> list[bytes]:
        """The last summary, and the notes since."""
        with self._on_disk():
            start = self._starts[-1]
            frames = self._frames(self._path(start).read_bytes()[: self.end - start], start)
        return [entry.note for _, _, entry in frames if entry.note]

    def check_room(self, size: int | None = None) -> None:
        """For so many bytes; by default for enough to be worth connecting."""
        self.trim()
        wanted = self._segment_bytes if size is None else size
        if self.end - self.start + wanted > self._size and len(self._starts) > 1:
            raise InboxError(
                f"{self._folder}: is full of input that waits to be scored. Receiving resumes "
                "as that is done; a larger source.inbox_size would hold more."
            )

    def append(self, entry: Entry, summary: Callable[[], bytes]) -> None:
        """`summary` gives a note that stands for all so far, this entry's included."""
        frame = self._frame(entry, self.end)
        self.check_room(len(frame))
        with self._on_disk():
            assert self._file is not None
            _write(self._file, frame, self.end - self._starts[-1])
            self.end += len(frame)
            if self.end - self._starts[-1] >= self._segment_bytes:
                self._begin_segment(self.end, summary())

    def skip_to(self, position: int) -> None:
        """After the end has been lost, so that positions already given out are not used again."""
        notes = self.notes()
        with self._on_disk():
            self._begin_segment(position, *notes)

    def forget_notes(self) -> None:
        with self._on_disk():
            self._begin_segment(self.end)

    def trim(self) -> None:
        while len(self._starts) > 1 and self._starts[1] <= self.released:
            with self._on_disk():
                self._path(self._starts[0]).unlink(missing_ok=True)
            self._starts = self._starts[1:]

    def read(self, position: int, most: int) -> tuple[list[Entry], int, int]:
        """About `most` bytes of entries, the position after them, and how many were damaged."""
        end, starts = self.end, self._starts  # in this order, as a new segment moves the end
        place = bisect_right(starts, position)
        start, stop = starts[place - 1], min([end, *starts[place : place + 1]])
        with self._on_disk():
            data = self._bytes(start, position, min(stop - position, most))
            frames = self._frames(data, position, past_damage=False)
            if not frames:  # a long frame, or damage
                frames = self._frames(self._bytes(start, position, stop - position), position)[:1]
        if not frames:
            return [], stop, stop - position
        return [entry for _, _, entry in frames], frames[-1][1], frames[0][0] - position

    def _bytes(self, start: int, position: int, count: int) -> bytes:
        try:
            file = os.open(self._path(start), os.O_RDONLY)
        except FileNotFoundError:
            return b""
        try:
            return os.pread(file, count, position - start)
        finally:
            os.close(file)

    def _frame(self, entry: Entry, position: int) -> bytes:
        body = msgspec.msgpack.encode(entry)
        return _HEAD.pack(_MARK, len(body), self._checksum(body, position)) + body

    def _checksum(self, body: bytes | memoryview, position: int) -> int:
        return crc32c(body, (self.identity + position) & 0xFFFF_FFFF)

    def _frames(
        self, data: bytes, position: int, past_damage: bool = True
    ) -> list[tuple[int, int, Entry]]:
        """The whole frames in `data`, which is from `position`: each one's start, end and entry."""
        frames, at, view = [], 0, memoryview(data)
        while 0 <= at <= len(data) - _HEAD.size:
            mark, length, checksum = _HEAD.unpack_from(data, at)
            body = view[at + _HEAD.size : (after := at + _HEAD.size + length)]
            whole = mark == _MARK and 0 < length == len(body)
            if whole and checksum == self._checksum(body, position + at):
                frames.append((position + at, position + after, _decode(body)))
                at = after
            else:
                at = data.find(_MARK, at + 1) if past_damage else -1
        return frames

    def _reopen(self) -> None:
        start = self._starts[-1]
        frames = self._frames(self._path(start).read_bytes(), start)
        self.end = frames[-1][1] if frames else start
        self._file = os.open(self._path(start), os.O_WRONLY | os.O_DSYNC)
        os.ftruncate(self._file, self.end - start)
        os.fsync(self._file)  # a killed process may have left a frame that is only in memory

    def _begin_segment(self, start: int, *notes: bytes) -> None:
        """It appears with its notes or not at all."""
        content, draft = b"", self._folder / "next.draft"
        for note in notes:
            content += self._frame(Entry(note=note), start + len(content))
        file = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_DSYNC, 0o600)
        try:
            _write(file, content, 0)
            draft.replace(self._path(start))
        except OSError:
            os.close(file)
            raise
        self._close_segment()
        self._file, self._starts = file, sorted({*self._starts, start})
        self.end = start + len(content)
        sync(self._folder)

    def _path(self, start: int) -> Path:
        return self._folder / f"{FORMAT}-{self.identity:014x}-{start:016x}.log"

    @contextmanager
    def _on_disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InboxError(f"{self._folder}: {error.strerror}. Check its disk.") from None


def _write(file: int, data: bytes, offset: int) -> None:
    """The file is open with O_DSYNC: one call that writes and syncs waits only once for the GIL."""
    while data:
        written = os.pwrite(file, data, offset)
        data, offset = data[written:], offset + written
