"""Runs the worker, and around it all that must never delay a score.

The first part to fail ends the whole, so a daemon that is up is a daemon that works.
"""

import asyncio
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import structlog

from ntlstream.config.schema import Config
from ntlstream.daemon.health import Health
from ntlstream.daemon.trainer import Trainer
from ntlstream.daemon.worker import OpenSource, Progress, Worker
from ntlstream.errors import UserError
from ntlstream.notify.dispatcher import Dispatcher
from ntlstream.notify.webhook import WebhookChannel
from ntlstream.store import archive, outbox
from ntlstream.store.database import transaction, writing
from ntlstream.store.state import sole_daemon
from ntlstream.times import DAY

CHECK_SECONDS = 5.0
WORKER_GRACE_SECONDS = 15.0
DELIVERY_GRACE_SECONDS = 5.0

log = structlog.get_logger()


def run_daemon(config: Config, config_path: Path, open_source: OpenSource) -> bool:
    """Returns True if the source finished, False after SIGTERM or SIGINT."""
    with sole_daemon(config), structlog.contextvars.bound_contextvars(plant=config.plant):
        log.info("starting", state_dir=str(config.state_dir), channels=list(config.channels))
        _prepare_channels(config)
        finished = asyncio.run(_Daemon(config, config_path, open_source).run())
        log.info("stopped")
        return finished


def _prepare_channels(config: Config) -> None:
    if not config.channels:
        log.warning("no channels are set, so alerts reach only this log and `ntlstream alerts`")
    with writing(config) as db, transaction(db):
        outbox.catch_up(db, config.channels.keys())
        for name, count in outbox.waiting(db).items():
            if name not in config.channels:
                log.warning("notices wait for a channel that is not set", channel=name, count=count)


class _Daemon:
    def __init__(self, config: Config, config_path: Path, open_source: OpenSource) -> None:
        self._config = config
        self._worker = Worker(config, open_source, self._hand_over)
        self._reports: asyncio.Queue[Progress] = asyncio.Queue()
        self._health = Health(config, time.monotonic())
        self._trainer = Trainer(config, config_path)
        self._dispatchers = [
            Dispatcher(config, name, WebhookChannel(settings.url))
            for name, settings in config.channels.items()
        ]
        self._day: int | None = None
        self._new_day = asyncio.Event()

    async def run(self) -> bool:
        self._loop = asyncio.get_running_loop()
        signalled = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(number, signalled.set)

        worker = _in_thread(self._worker.run)
        deliveries = [asyncio.create_task(each.run()) for each in self._dispatchers]
        chores = [
            asyncio.create_task(chore)
            for chore in (self._follow(), self._seal(), self._trainer.run(), signalled.wait())
        ]
        parts: list[asyncio.Future[Any]] = [worker, *deliveries, *chores]
        ended, _ = await asyncio.wait(parts, return_when=asyncio.FIRST_COMPLETED)

        self._worker.stop()
        await asyncio.wait([worker], timeout=WORKER_GRACE_SECONDS)
        if not worker.done():
            log.warning("the source did not let go; what was not committed will be read again")
        while not self._reports.empty():
            self._record(self._reports.get_nowait())
        for dispatcher in self._dispatchers:
            dispatcher.close()
        if deliveries:
            await asyncio.wait(deliveries, timeout=DELIVERY_GRACE_SECONDS)
        for part in parts:  # asyncio.run cancels those that are not done
            if part.done() and (error := part.exception()):
                if part in ended or not isinstance(error, UserError):
                    raise error
                log.error("trouble while stopping", cause=str(error))
        return not signalled.is_set()

    def _hand_over(self, progress: Progress) -> None:
        """Runs in the worker's thread."""
        self._loop.call_soon_threadsafe(self._reports.put_nowait, progress)

    async def _follow(self) -> None:
        while True:
            try:
                async with asyncio.timeout(CHECK_SECONDS):
                    self._record(await self._reports.get())
            except TimeoutError:
                self._health.check(time.monotonic())

    def _record(self, progress: Progress) -> None:
        for step in progress.steps:
            if step.notices:
                for dispatcher in self._dispatchers:
                    dispatcher.wake()
            if len(step.rows) and (day := int(step.rows.time[-1]) // DAY) != self._day:
                self._day = day
                self._new_day.set()
        self._health.record(progress, time.monotonic())
        self._trainer.record(progress)

    async def _seal(self) -> None:
        while True:
            self._new_day.clear()
            try:
                while path := await asyncio.to_thread(archive.seal_next, self._config):
                    log.info("history sealed", file=path.name)
                for name in await asyncio.to_thread(archive.expire, self._config):
                    log.info("history expired", file=name)
            except (OSError, UserError) as error:
                log.error("history not sealed; it stays in SQLite for now", cause=str(error))
            await self._new_day.wait()


def _in_thread(function: Callable[[], None]) -> asyncio.Future[None]:
    """Unlike `asyncio.to_thread`, a thread that hangs does not keep the process alive."""
    future: Future[None] = Future()
    future.set_running_or_notify_cancel()
    context = structlog.contextvars.get_contextvars()

    def run() -> None:
        structlog.contextvars.bind_contextvars(**context)
        try:
            function()
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="worker", daemon=True).start()
    return asyncio.wrap_future(future)
