"""What is known of the broker's session: which messages come again, and which never came.

1. A broker sends again what was stored here but not yet acknowledged, under the same packet id.
   Such a message is known by that id and its checksum, so it needs no stamp.
2. It must also be marked as a duplicate, since ids are used again and a value may be repeated.
   A broker that restarts from an older state does not mark them. Only messages with a stamp of
   their own are then known, for which the same content does mean the same reading.
3. Mosquitto drops messages silently when its queue is full, but only after it has numbered them.
   So once a broker has been seen to count, a jump in its ids is a loss. Brokers that go back to 1,
   at each connection or whenever it is free, tell nothing by their ids.
"""

from collections.abc import Iterable
from itertools import islice

import msgspec
from crc32c import crc32c
from msgspec.structs import replace

from ntlstream.sources.mqtt.connection import IN_FLIGHT

LAST_ID = 65_535
COUNTING = 8  # ids in a row
DISTRUST = 1_000  # further ids in a row, after it has gone back to 1


class _Note(msgspec.Struct, array_like=True):
    """The order of the fields is the stored format."""

    topics: list[str] | None = None  # that are subscribed to; None before the first connection
    heard_at: int = 0
    unqueued: bool = False  # some messages have come with QoS 0, which a broker does not keep
    last_id: int = 0
    in_a_row: int = 0
    checksums: dict[int, int] = {}  # by id, the oldest first: those since the note before
    anew: bool = False  # the checksums before these no longer count


class Session:
    def __init__(self, notes: Iterable[bytes], stamped: bool) -> None:
        self.state, self._stamped = _Note(), stamped
        self._recent: dict[int, int] = {}
        for note in notes:
            self.state = msgspec.msgpack.decode(note, type=_Note)
            self._remember()
        self._inherited = set(self._recent)  # and not seen in this connection
        self.skipped = 0  # ids, since the caller last cleared it
        self._heard = False

    def begin_anew(self) -> None:
        self.state = replace(self.state, topics=[], last_id=0, anew=True)
        self._recent.clear()

    def note_qos(self, queued: bool) -> None:
        """What an earlier connection has shown stands until this one brings a message."""
        self.state.unqueued = not queued or (self._heard and self.state.unqueued)
        self._heard = True

    def is_new(self, packet_id: int, duplicate: bool, topic: bytes, payload: bytes) -> bool:
        """For each message with QoS 1, in order."""
        checksum, unmarked = crc32c(payload, crc32c(topic)), False
        if packet_id in self._inherited:
            self._inherited.remove(packet_id)
            unmarked = self._stamped
        if (duplicate or unmarked) and self._recent.get(packet_id) == checksum:
            return False
        state = self.state
        state.checksums[packet_id] = checksum
        missing = (packet_id - state.last_id - 1) % LAST_ID if state.last_id else 0
        if not missing:
            state.in_a_row = min(state.in_a_row + 1, COUNTING)
        elif packet_id == 1:
            state.in_a_row = -DISTRUST
        elif state.in_a_row == COUNTING:
            self.skipped += missing
        else:
            state.in_a_row = min(state.in_a_row, 0)
        state.last_id = packet_id
        return True

    def take_note(self) -> bytes:
        note = msgspec.msgpack.encode(self.state)
        self._remember()
        return note

    def summary(self) -> bytes:
        return msgspec.msgpack.encode(replace(self.state, checksums=self._recent))

    def _remember(self) -> None:
        recent, state = self._recent, self.state
        if state.anew:
            recent.clear()
        for packet_id, checksum in state.checksums.items():
            recent.pop(packet_id, None)
            recent[packet_id] = checksum
        if len(recent) > IN_FLIGHT * 5 // 4:  # not each time, as it takes a copy
            self._recent = dict(islice(recent.items(), len(recent) - IN_FLIGHT, None))
        state.checksums, state.anew = {}, False
