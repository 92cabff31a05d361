"""Every use of paho-mqtt's private parts, for which its minor version is pinned.

paho makes three system calls to read a message and one to acknowledge it. After each, the thread
waits up to 5 ms for the GIL while the pipeline computes, and a broker's queue soon overflows.
Here paho reads from one buffer and writes to another, and a batch takes one call each way.
"""

import io
import select
import ssl
from typing import Any

from paho.mqtt.client import Client

READ_BYTES = 256 << 10
SEND_SECONDS = 10

_DISCONNECT = b"\xe0\0"
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class BufferedClient(Client):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._unread, self._unsent = io.BytesIO(), bytearray()
        super().__init__(*arguments, **options)

    def read(self, timeout: float, interrupt: int | None) -> bool:
        """Handles what comes within `timeout`, and says if any did. Raises if it is closed."""
        data = self._receive() if self._wait(select.POLLIN, timeout, interrupt) else b""
        self._unread = io.BytesIO(data)
        while self._unread.tell() < len(data) and self._sock:
            self.loop_read()
        return bool(data)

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
