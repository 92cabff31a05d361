"""Alerts that a plant of a fleet is not running at all, so that it cannot say so itself.

Each open alert is kept in a file, so that a restarted process or another worker can end it. If the
file cannot be written, the alert is sent all the same.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import structlog

from ntlstream.config.fleet import folder_name
from ntlstream.config.schema import Config
from ntlstream.daemon.health.status_log import log_alert
from ntlstream.notify.bypass import Bypass
from ntlstream.notify.routes import channels_for
from ntlstream.records import Alert
from ntlstream.store.alerts import ended
from ntlstream.system.clock import Clock
from ntlstream.system.durable import draft_of
from ntlstream.system.threads import in_thread

FORMAT = 1
DOWN_SECONDS = 30.0  # a plant that is back sooner raises no alert
DISK_SECONDS = 10.0  # after which the folder counts as hung

Result = TypeVar("Result")

log = structlog.get_logger()


class _Record(msgspec.Struct):
    format: int
    alert: Alert
    told: list[str]  # the channels that hold it as open


class DownAlerts:
    def __init__(self, folder: Path, console: str | None, clock: Clock) -> None:
        self._folder, self._bypass, self._clock = folder, Bypass(console, clock), clock
        self._since: dict[str, float] = {}
        self._own: dict[str, tuple[Config, _Record]] = {}
        self._hung: set[asyncio.Future[Any]] = set()

    async def review(
        self, down: Mapping[str, tuple[Config, str]], up: Mapping[str, Config], known: set[str]
    ) -> None:
        """`down` has each plant's cause, `up` those that run steadily here, and `known` all."""
        now = self._clock.monotonic()
        self._since = {name: self._since.get(name, now) for name in down}
        stored = await self._on_disk(self._stored) or {}
        over = {name: config for name, (config, _) in self._own.items() if name not in known}
        over |= {name: up[name] for name in up if name in stored or name in self._own}
        for name, (_, record) in list(self._own.items()):
            if name not in down and name not in over and name in stored:
                del self._own[name]  # it is for the worker that runs the plant to end
            else:
                stored.setdefault(name, record)
        await asyncio.gather(
            *(self._end(config, stored[name]) for name, config in over.items()),
            *(
                self._open(*down[name], stored.get(name))
                for name, since in self._since.items()
                if now - since >= DOWN_SECONDS
            ),
        )

    async def _open(self, config: Config, cause: str, record: _Record | None) -> None:
        if record is None:
            summary = f"The plant is not being watched. {cause}"
            record = _Record(
                FORMAT, Alert.of_health(config.plant, "stalled", self._clock.now(), summary), []
            )
            with structlog.contextvars.bound_contextvars(plant=config.plant):
                log_alert(record.alert)
            await self._on_disk(lambda: self._store(record))
        self._own[config.plant] = config, record
        routed = channels_for(config, record.alert, self._clock.now() - record.alert.started_at)
        waiting = [name for name in routed if name not in record.told]
        if told := await self._bypass.send(config, record.alert, waiting):
            record.told += told
            await self._on_disk(lambda: self._store(record))

    async def _end(self, config: Config, record: _Record) -> None:
        told = await self._bypass.send(config, ended(record.alert, self._clock.now()), record.told)
        record.told = [name for name in record.told if name in config.channels and name not in told]
        if record.told:
            await self._on_disk(lambda: self._store(record))
            return
        log.info("alert resolved", plant=config.plant, id=record.alert.id, kind=record.alert.kind)
        self._own.pop(config.plant, None)
        with suppress(OSError):
            await self._on_disk(self._path(config.plant).unlink)

    async def _on_disk(self, job: Callable[[], Result]) -> Result | None:
        """None while the folder hangs, which may be why the plant is down."""
        if self._hung:
            return None
        running, done = in_thread(job), asyncio.Event()
        running.add_done_callback(lambda _: done.set())
        await self._clock.wait(done, DISK_SECONDS)
        if running.done():
            return running.result()
        self._hung.add(running)
        running.add_done_callback(self._hung.discard)
        return None

    def _stored(self) -> dict[str, _Record]:
        found = {}
        with suppress(OSError):
            for path in self._folder.glob("*.json"):
                with suppress(OSError, ValueError):
                    record = msgspec.json.decode(path.read_bytes(), type=_Record)
                    found[record.alert.plant] = record
        return found

    def _store(self, record: _Record) -> None:
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            with draft_of(self._path(record.alert.plant)) as draft:
                draft.write_bytes(msgspec.json.encode(record))

    def _path(self, plant: str) -> Path:
        return self._folder / f"{folder_name(plant)}.json"
