"""Mosquitto on loopback, and a publisher that costs little enough to be a load generator."""

import getpass
import shutil
import socket
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

from tools.broker import BrokerError, free_port

START_SECONDS = 60
AT_ONCE = 1_000  # messages, before their acknowledgements are read


def program(name: str) -> str:
    if not (path := shutil.which(name) or shutil.which(name, path="/usr/sbin")):
        raise BrokerError(f"{name} is not installed")
    return path


class Mosquitto:
    """With Mosquitto's own defaults, but for the lines of `settings`."""

    def __init__(self, folder: Path, *settings: str) -> None:
        self.port, self._folder = free_port(), folder
        self._process: subprocess.Popen[bytes] | None = None
        folder.mkdir(parents=True, exist_ok=True)
        lines = [f"user {getpass.getuser()}", f"listener {self.port} 127.0.0.1"]
        lines += ["allow_anonymous true", *settings]
        (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")

    def start(self) -> None:
        command = [program("mosquitto"), "-c", "mosquitto.conf"]
        with (self._folder / "mosquitto.log").open("a") as log:
            self._process = subprocess.Popen(command, cwd=self._folder, stderr=log)
        deadline = time.monotonic() + START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", self.port)):
                    return
            time.sleep(0.02)
        self.kill()
        raise BrokerError((self._folder / "mosquitto.log").read_text())

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()


class Publisher:
    """Speaks just enough of MQTT 3.1.1."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=START_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._answers = self._socket.makefile("rb")
        self._socket.sendall(_packet(0x10, _text("MQTT") + b"\4\2\0\0" + _text("")))
        if self._answers.read(4) != b"\x20\2\0\0":
            raise BrokerError("the broker refuses the publisher")

    def publish(
        self, messages: Iterable[tuple[str, bytes]], qos: int = 1, retain: bool = False
    ) -> None:
        """Returns once the broker has them all."""
        waiting = list(messages)
        for start in range(0, len(waiting), AT_ONCE):
            some = waiting[start : start + AT_ONCE]
            packets = (
                _packet(0x30 | qos << 1 | retain, _text(topic) + number.to_bytes(2) * qos + payload)
                for number, (topic, payload) in enumerate(some, 1)
            )
            self._socket.sendall(b"".join(packets) + b"\xc0\0")  # and a ping, for QoS 0
            if not self._answers.read(4 * qos * len(some) + 2).endswith(b"\xd0\0"):
                raise BrokerError("the broker has hung up")

    def close(self) -> None:
        self._answers.close()
        self._socket.close()


def _text(text: str) -> bytes:
    return len(encoded := text.encode()).to_bytes(2) + encoded


def _packet(kind: int, body: bytes) -> bytes:
    head, left = [kind], len(body)
    while left > 127:
        head.append(left & 127 | 128)
        left >>= 7
    return bytes([*head, left]) + body
