"""Tells a plant's channels that it is not running. Its own store and outbox cannot.

An alarm is a file, so that a restarted process or another worker ends it. Where that cannot be
written, it is sent all the same.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import structlog

from ntlstream.config.fleet import folder_name
from ntlstream.config.schema import Config
from ntlstream.daemon.health.status import log_alert
from ntlstream.notify.channels import open_channel
from ntlstream.notify.routes import rules_for
from ntlstream.records import Alert
from ntlstream.store.outbox import Notice
from ntlstream.system import clock
from ntlstream.system.durable import draft_of
from ntlstream.system.threads import in_thread
from ntlstream.times import SECOND

FORMAT = 1
LASTS_SECONDS = 30.0
RETRY_SECONDS = 30.0
DISK_SECONDS = 10.0

Result = TypeVar("Result")

log = structlog.get_logger()


class _Alarm(msgspec.Struct):
    format: int
    alert: Alert
    told: list[str]


class Alarms:
    def __init__(self, folder: Path, link: str | None) -> None:
        self._folder, self._link = folder, link
        self._since: dict[str, float] = {}
        self._own: dict[str, tuple[Config, _Alarm]] = {}
        self._tried_at: dict[tuple[str, str], float] = {}
        self._hung: set[asyncio.Future[Any]] = set()

    async def review(
        self, down: Mapping[str, tuple[Config, str]], up: Mapping[str, Config], known: set[str]
    ) -> None:
        """By plant: those that are down, with the cause; those that run steadily here; and all."""
        now = time.monotonic()
        self._since = {name: self._since.get(name, now) for name in down}
        stored = await self._on_disk(self._stored) or {}
        over = {name: config for name, (config, _) in self._own.items() if name not in known}
        over |= {name: up[name] for name in up if name in stored or name in self._own}
        for name, (_, alarm) in list(self._own.items()):
            if name not in down and name not in over and name in stored:
                del self._own[name]  # it is for the worker that runs the plant to end
            else:
                stored.setdefault(name, alarm)
        await asyncio.gather(
            *(self._end(config, stored[name]) for name, config in over.items()),
            *(
                self._raise(*down[name], stored.get(name))
                for name, since in self._since.items()
                if now - since >= LASTS_SECONDS
            ),
        )

    async def _raise(self, config: Config, cause: str, alarm: _Alarm | None) -> None:
        if alarm is None:
            summary = f"The plant is not being watched. {cause}"
            alarm = _Alarm(
                FORMAT, Alert.of_health(config.plant, "stalled", clock.now(), summary), []
            )
            with structlog.contextvars.bound_contextvars(plant=config.plant):
                log_alert(alarm.alert)
            await self._on_disk(lambda: self._store(alarm))
        self._own[config.plant] = config, alarm
        waiting = [
            name
            for name in config.channels
            if name not in alarm.told
            and any(
                rule.after <= clock.now() - alarm.alert.started_at
                for rule in rules_for(config, alarm.alert, name)
            )
        ]
        if told := await self._tell(config, alarm.alert, waiting):
            alarm.told += told
            await self._on_disk(lambda: self._store(alarm))

    async def _end(self, config: Config, alarm: _Alarm) -> None:
        told = await self._tell(config, ended(alarm.alert), alarm.told)
        alarm.told = [name for name in alarm.told if name in config.channels and name not in told]
        if alarm.told:
            await self._on_disk(lambda: self._store(alarm))
            return
        log.info("alert resolved", plant=config.plant, id=alarm.alert.id, kind=alarm.alert.kind)
        self._own.pop(config.plant, None)
        for state in ("firing", "resolved"):
            self._tried_at.pop((config.plant, state), None)
        with suppress(OSError):
            await self._on_disk(self._path(config.plant).unlink)

    async def _tell(self, config: Config, alert: Alert, channels: list[str]) -> list[str]:
        key, now = (config.plant, alert.state), time.monotonic()
        if not channels or now - self._tried_at.get(key, -RETRY_SECONDS) < RETRY_SECONDS:
            return []
        self._tried_at[key] = now
        done = await asyncio.gather(*(tell(config, name, alert, self._link) for name in channels))
        return [name for name, settled in zip(channels, done, strict=True) if settled]

    async def _on_disk(self, job: Callable[[], Result]) -> Result | None:
        """None while the folder hangs, which may be the very reason for an alarm."""
        if self._hung:
            return None
        await asyncio.wait([running := in_thread(job)], timeout=DISK_SECONDS)
        if running.done():
            return running.result()
        self._hung.add(running)
        running.add_done_callback(self._hung.discard)
        return None

    def _stored(self) -> dict[str, _Alarm]:
        found = {}
        with suppress(OSError):
            for path in self._folder.glob("*.json"):
                with suppress(OSError, ValueError):
                    alarm = msgspec.json.decode(path.read_bytes(), type=_Alarm)
                    found[alarm.alert.plant] = alarm
        return found

    def _store(self, alarm: _Alarm) -> None:
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            with draft_of(self._path(alarm.alert.plant)) as draft:
                draft.write_bytes(msgspec.json.encode(alarm))

    def _path(self, plant: str) -> Path:
        return self._folder / f"{folder_name(plant)}.json"


def ended(alert: Alert) -> Alert:
    at = max(clock.now() // SECOND * SECOND, alert.started_at)
    return replace(
        alert, state="resolved", ended_at=at, resolution="recovered", revision=alert.revision + 1
    )


async def tell(config: Config, name: str, alert: Alert, link: str | None) -> bool:
    """One attempt. False if another might do better."""
    try:
        channel = open_channel(config, name, link)
        try:
            answer = await channel.send(Notice.of(alert))
        finally:
            await channel.close()
        outcome, cause = answer.outcome, answer.cause
    except Exception as error:
        outcome, cause = "retry", type(error).__name__  # its text may hold the address
    if outcome != "accepted":
        log.warning("alert not delivered", plant=config.plant, channel=name, cause=cause)
    return outcome != "retry"
