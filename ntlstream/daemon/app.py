"""Runs the worker, and around it all that must never delay a score.

The first part to fail ends the whole, so a daemon that is up is a daemon that works.
"""

import asyncio
import signal
import time
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import structlog

from ntlstream.config.schema import Config
from ntlstream.daemon.checkup import Checkup
from ntlstream.daemon.console.plant import Plant
from ntlstream.daemon.console.server import Console
from ntlstream.daemon.health import Health
from ntlstream.daemon.trainer import Trainer
from ntlstream.daemon.worker import OpenSource, Progress, Worker
from ntlstream.errors import UserError
from ntlstream.notify.channels import open_channel
from ntlstream.notify.channels.kafka import KafkaTopic
from ntlstream.notify.dispatcher import Dispatcher
from ntlstream.notify.threads import in_thread
from ntlstream.store import archive, outbox, score_feed
from ntlstream.store.database import transaction, writing
from ntlstream.store.overview import save_vitals
from ntlstream.store.state import sole_daemon
from ntlstream.times import DAY

WORKER_GRACE_SECONDS = 15.0
DELIVERY_GRACE_SECONDS = 5.0

log = structlog.get_logger()


def run_daemon(
    config: Config,
    config_path: Path,
    open_source: OpenSource,
    shadow: bool = False,
    listening: Callable[[Console], None] | None = None,
) -> bool:
    """Returns True if the source finished, False after SIGTERM or SIGINT."""
    with ExitStack() as stack:
        stack.enter_context(sole_daemon(config))
        stack.enter_context(structlog.contextvars.bound_contextvars(plant=config.plant))
        log.info("starting", state_dir=str(config.state_dir), channels=list(config.channels))
        console = Console(config.http, config.state_dir) if config.http.listen else None
        if console:
            stack.callback(console.close)
            log.info("console listening", url=console.url, token_from=console.token_place)
        daemon = _Daemon(config, config_path, open_source, shadow, console)
        if console and listening:
            listening(console)
        finished = asyncio.run(daemon.run())
        log.info("stopped")
        return finished


class _Daemon:
    def __init__(
        self,
        config: Config,
        config_path: Path,
        open_source: OpenSource,
        shadow: bool,
        console: Console | None,
    ) -> None:
        self._config, self._shadow, self._console = config, shadow, console
        link = console.url if console else None
        channels = {
            name: open_channel(config, name, link) for name in config.channels if not shadow
        }
        self._feeds = {
            name: channel
            for name, channel in channels.items()
            if isinstance(channel, KafkaTopic) and channel.scores_topic
        }
        self._health = Health(config, time.monotonic(), shadow)
        self._prepare()
        self._worker = Worker(config, open_source, self._hand_over, channels.keys())
        self._reports: asyncio.Queue[Progress] = asyncio.Queue()
        self._trainer = Trainer(config, config_path)
        self._dispatchers = [Dispatcher(config, *each) for each in channels.items()]
        self._checkup = Checkup(
            config, self._health, self._dispatchers, lambda: self._trainer.failure
        )
        self._version: str | None = None
        self._day: int | None = None
        self._new_day = asyncio.Event()

    def _prepare(self) -> None:
        if self._shadow:
            log.warning("shadow mode: alerts are recorded, and nobody is notified")
        elif not self._config.channels:
            log.warning("no channels are set, so alerts reach only this log and `ntlstream alerts`")
        with writing(self._config) as db, transaction(db):
            save_vitals(db, self._health.vitals(time.monotonic()))
            for name in self._feeds:
                score_feed.begin(db, name)
            for name, count in outbox.waiting(db).items():
                if name not in self._config.channels:
                    log.warning(
                        "notices wait for a channel that is not set", channel=name, count=count
                    )

    def _chores(self) -> list[Coroutine[Any, Any, Any]]:
        chores = [self._follow(), self._seal(), self._trainer.run(), self._checkup.run()]
        chores += [channel.feed_scores() for channel in self._feeds.values()]
        if self._config.health.heartbeat_url and not self._shadow:
            chores.append(self._checkup.beat())
        if self._console:
            chores.append(
                self._console.serve([Plant(self._config, self._health, self._dispatchers)])
            )
        return chores

    async def run(self) -> bool:
        self._loop = asyncio.get_running_loop()
        signalled = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(number, signalled.set)

        worker = in_thread(self._worker.run)
        deliveries = [asyncio.create_task(each.run()) for each in self._dispatchers]
        chores = [asyncio.create_task(chore) for chore in (*self._chores(), signalled.wait())]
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
            self._record(await self._reports.get())

    def _record(self, progress: Progress) -> None:
        for dispatcher in self._dispatchers:
            dispatcher.catching_up = not progress.caught_up
            if any(step.notices for step in progress.steps):
                dispatcher.wake()
        for step in progress.steps:
            if len(step.rows) and (day := int(step.rows.time[-1]) // DAY) != self._day:
                self._day = day
                self._new_day.set()
        if progress.model_version != self._version:  # one trained by hand mends a failure too
            self._version, self._trainer.failure = progress.model_version, None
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
