"""Every use of paho-mqtt's private parts, for which its minor version is pinned.

paho makes three system calls to read a message and one to acknowledge it. After each, the thread
waits up to 5 ms for the GIL while the pipeline computes, and a broker's queue soon overflows. Here
a whole batch takes one call each way. PUBLISH and PUBACK packets also bypass paho, which would
spend many times as long on each as the rest of the daemon does. It handles all the others.
"""

import io
import select
import ssl
import time
from collections.abc import Iterable
from typing import Any

import msgspec
from paho.mqtt.client import Client, MQTTv5

READ_BYTES = 256 << 10
SEND_SECONDS = 10

_PUBLISH, _PUBACK, _DISCONNECT = 3, b"\x40\2", b"\xe0\0"
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Message(msgspec.Struct, gc=False):
    topic: bytes
    payload: bytes
    packet_id: int  # 0 with QoS 0
    duplicate: bool
    retained: bool


class BufferedClient(Client):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._unread, self._unsent = io.BytesIO(), bytearray()
        self._partial = bytearray()  # of a packet
        self.messages: list[Message] = []  # the caller takes them
        super().__init__(*arguments, **options)

    def read(self, timeout: float, interrupt: int | None) -> bool:
        """Handles what comes within `timeout`, and says if any did. Raises if it is closed."""
        data = self._receive() if self._wait(select.POLLIN, timeout, interrupt) else b""
        if data:
            self._last_bytes_received, self._ping_t = (
                time.monotonic(),
                0,
            )  # its answer may be far behind
            self._partial += data
            del self._partial[: self._handle(self._partial)]
        return bool(data)

    def acknowledge(self, messages: Iterable[Message]) -> None:
        ids = (each.packet_id for each in messages)
        self._unsent += b"".join(_PUBACK + each.to_bytes(2) for each in ids if each)

    def flush(self) -> None:
        while self._unsent:
            try:
                del self._unsent[: self._open_socket().send(self._unsent)]
            except _WOULD_BLOCK:
                if not self._wait(select.POLLOUT, SEND_SECONDS):
                    raise TimeoutError from None

    def say_goodbye(self) -> None:
        """paho's `disconnect` would close the socket before the buffer is sent."""
        self._unsent += _DISCONNECT
        self.flush()

    def close(self) -> None:
        self._sock_close()

    def _handle(self, data: bytearray) -> int:
        """The whole packets at the start of `data`. Returns their length."""
        at, modern = 0, self._protocol == MQTTv5
        while self._sock and (found := _sized(data, at + 1)) and found[1] <= len(data):
            head, (start, end) = data[at], found
            if head >> 4 == _PUBLISH:
                self.messages.append(_message(head, bytes(data[start:end]), modern))
            else:
                self._unread = io.BytesIO(data[at:end])
                self.loop_read()
            at = end
        return at

    def _receive(self) -> bytes:
        socket, data = self._open_socket(), bytearray()
        try:
            data += (more := socket.recv(READ_BYTES))
            while more and isinstance(socket, ssl.SSLSocket) and len(data) < READ_BYTES:
                data += (more := socket.recv(READ_BYTES))  # one TLS record at a time
        except _WOULD_BLOCK:
            return bytes(data)
        except OSError:
            if not data:  # or the next call meets it again
                raise
        if not data:
            raise ConnectionResetError
        return bytes(data)

    def _wait(self, event: int, seconds: float, interrupt: int | None = None) -> bool:
        poller = select.poll()  # `select` fails beyond 1,024 descriptors, as in a large fleet
        poller.register(self._open_socket(), event)
        if interrupt is not None:
            poller.register(interrupt, select.POLLIN)
        return bool(poller.poll(1000 * seconds))

    def _open_socket(self) -> Any:
        if self._sock is None:
            raise ConnectionResetError
        return self._sock

    def _sock_recv(self, bufsize: int) -> bytes:
        if not (data := self._unread.read(bufsize)):
            raise BlockingIOError
        return data

    def _sock_send(self, buf: bytes | bytearray) -> int:
        self._unsent += buf
        return len(buf)


def _sized(data: bytes | bytearray, at: int) -> tuple[int, int] | None:
    """Where what follows the length at `at` starts and ends. None if the length is cut short."""
    length = 0
    for place, byte in enumerate(data[at : at + 4]):
        length |= (byte & 127) << 7 * place
        if byte < 128:
            return at + place + 1, at + place + 1 + length
    if len(data) >= at + 4:
        raise ValueError("not a length")
    return None


def _message(head: int, body: bytes, modern: bool) -> Message:
    """MQTT 5, section 3.3. We allow no topic aliases, so no property matters."""
    at, packet_id = 2 + int.from_bytes(body[:2]), 0
    topic = body[2:at]
    if head & 0b0110:
        packet_id, at = int.from_bytes(body[at : at + 2]), at + 2
    properties = _sized(body, at) if modern else (at, at)
    if properties is None or properties[1] > len(body) or head & 0b0100:  # we ask for no QoS 2
        raise ValueError("not a message")
    return Message(topic, body[properties[1] :], packet_id, bool(head & 0b1000), bool(head & 1))
