"""The demo's plant, running on in fast time behind the console."""

import asyncio
import socket
import time
from pathlib import Path

import click

from ntlstream.config.http import HttpSettings
from ntlstream.config.schema import Config
from ntlstream.console.server import Console
from ntlstream.daemon.folder import PlantFile
from ntlstream.daemon.serve import serve
from ntlstream.records import Input
from ntlstream.sources.simulator import simulate
from ntlstream.sources.source import Batch
from ntlstream.times import DAY, SECOND

SPEED = 60


def keep_running(config: Config, config_path: Path, after: int) -> None:
    try:
        socket.create_server(config.http.address).close()
    except OSError:  # another demo has the port
        config = config.model_copy(update={"http": HttpSettings(listen="127.0.0.1:0")})
    plant = PlantFile(config_path, config)
    asyncio.run(
        serve(plant, lambda *_: _EndlessPlant(config.period, after), listening=_print_invitation)
    )


def _print_invitation(console: Console) -> None:
    click.echo(
        f"\nThe plant runs on at {SPEED} times its speed, with an attack every few minutes. Ctrl-C "
        f"ends it.\nConsole: {console.url}/\nTo act on alerts, sign in with the token in "
        f"{console.token_place}"
    )


class _EndlessPlant:
    """Day after day of attacks. Each starts from a new state, so a gap hides that jump."""

    def __init__(self, period: int, after: int) -> None:
        self._period = period
        self._new_day(after)

    def _new_day(self, after: int) -> None:
        start = after + 200 * self._period
        day = simulate(
            DAY // SECOND, seed=start // DAY, period=self._period, attacks=True, start=start
        )
        self._day, self._sent, self._began = day.recording, 0, time.monotonic()

    def poll(self, timeout: float) -> Batch:
        if self._sent == len(self._day.time):
            self._new_day(int(self._day.time[-1]))
        due = int((time.monotonic() - self._began) * SPEED * SECOND / self._period)
        start, self._sent = self._sent, min(due, len(self._day.time))
        inputs: list[Input] = [self._day.readings(start, self._sent)] if start < self._sent else []
        return Batch(inputs, [], {}, caught_up=True)

    def committed(self, positions: dict[str, int]) -> None:
        """A simulation has nobody to tell."""

    def close(self) -> None:
        """A simulation holds nothing open."""
