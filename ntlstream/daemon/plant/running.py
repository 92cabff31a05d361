"""One plant as it runs: the worker, and around it all that must never delay a score.

The first part to fail ends the whole, so a plant that is up is a plant that works.
"""

import asyncio
import random
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import structlog

from ntlstream.config.schema import Config
from ntlstream.console.plant import Plant
from ntlstream.daemon.health.checkup import CHECK_SECONDS, Checkup
from ntlstream.daemon.health.status import Health
from ntlstream.daemon.plant.trainer import Trainer
from ntlstream.daemon.plant.worker import OpenSource, Progress, Worker
from ntlstream.errors import UserError
from ntlstream.notify.channel import Channel
from ntlstream.notify.channels import open_channel
from ntlstream.notify.channels.kafka import KafkaTopic
from ntlstream.notify.dispatcher import Dispatcher
from ntlstream.store import archive, outbox, score_feed
from ntlstream.store.database import transaction, writing
from ntlstream.store.overview import save_vitals
from ntlstream.system.threads import in_thread
from ntlstream.times import DAY

WORKER_GRACE_SECONDS = 15.0
DELIVERY_GRACE_SECONDS = 5.0

log = structlog.get_logger()


@dataclass(frozen=True)
class Host:
    """What the plants of one process share."""

    shadow: bool = False
    link: str | None = None  # to the console
    check_seconds: float = CHECK_SECONDS
    slowness: float = 1  # stretches the timers of many plants, which would leave no time to score
    training: asyncio.Lock = field(default_factory=asyncio.Lock)
    sealing: asyncio.Lock = field(default_factory=asyncio.Lock)


class RunningPlant:
    def __init__(
        self,
        config: Config,
        config_path: Path,
        open_source: OpenSource,
        host: Host,
        dispatcher: Callable[[Config, str, Channel], Dispatcher] = Dispatcher,
    ) -> None:
        self._config, self._host, self._shadow = config, host, host.shadow
        channels = {
            name: open_channel(config, name, host.link)
            for name in config.channels
            if not host.shadow
        }
        self._feeds = {
            name: channel
            for name, channel in channels.items()
            if isinstance(channel, KafkaTopic) and channel.scores_topic
        }
        self._health = Health(config, time.monotonic(), host.shadow)
        self._prepare()
        self._worker = Worker(config, open_source, self._hand_over, channels.keys())
        self._reports: asyncio.Queue[Progress] = asyncio.Queue()
        self._trainer = Trainer(config, config_path, host.training)
        self._dispatchers = [dispatcher(config, *each) for each in channels.items()]
        for each in self._dispatchers:
            each.slowness = host.slowness
        self._checkup = Checkup(
            config, self._health, self._dispatchers, lambda: self._trainer.failure
        )
        self._version: str | None = None
        self._day: int | None = None
        self._new_day = asyncio.Event()
        self.view = Plant(config, self._health, self._dispatchers)
        self.reporting = False  # whether the worker has got as far as its first report
        self.threads: set[asyncio.Future[Any]] = set()  # that may still write to the state folder

    @property
    def models(self) -> tuple[str | None, int]:
        """Changes when one is trained or taken up."""
        return self._version, self._trainer.finished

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
        chores = [self._follow(), self._seal(), self._trainer.run(), self._check()]
        chores += [channel.feed_scores() for channel in self._feeds.values()]
        if self._config.health.heartbeat_url and not self._shadow:
            chores.append(self._checkup.beat())
        return chores

    async def run(self, stop: asyncio.Event) -> None:
        """Returns once `stop` is set or the source is finished, and leaves no task behind."""
        self._loop = asyncio.get_running_loop()
        worker = self._in_thread(self._worker.run)
        deliveries = [asyncio.create_task(each.run()) for each in self._dispatchers]
        chores = [asyncio.create_task(chore) for chore in (*self._chores(), stop.wait())]
        try:
            await self._until_one_ends(worker, deliveries, [worker, *deliveries, *chores])
        finally:
            self._worker.stop()
            for task in (*deliveries, *chores):
                task.cancel()
            await asyncio.wait([*deliveries, *chores], timeout=DELIVERY_GRACE_SECONDS)

    async def _until_one_ends(
        self,
        worker: asyncio.Future[None],
        deliveries: list[asyncio.Task[None]],
        parts: list[asyncio.Future[Any]],
    ) -> None:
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
        for part in parts:
            if part.done() and (error := part.exception()):
                if part in ended or not isinstance(error, UserError):
                    raise error
                log.error("trouble while stopping", cause=str(error))

    def _in_thread(self, function: Callable[[], Any]) -> asyncio.Future[Any]:
        self.threads.add(future := in_thread(function))
        future.add_done_callback(self.threads.discard)
        return future

    async def _check(self) -> None:
        while True:
            await self._checkup.check(time.monotonic())
            # Uneven, so that plants that start together do not all want a thread together.
            await asyncio.sleep(
                self._host.check_seconds * self._host.slowness * random.uniform(0.8, 1.2)
            )

    def _hand_over(self, progress: Progress) -> None:
        """Runs in the worker's thread."""
        self._loop.call_soon_threadsafe(self._reports.put_nowait, progress)

    async def _follow(self) -> None:
        while True:
            self._record(await self._reports.get())

    def _record(self, progress: Progress) -> None:
        self.reporting = True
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
            async with self._host.sealing:  # every plant's day ends at the same moment
                try:
                    while path := await self._archiving(archive.seal_next):
                        log.info("history sealed", file=path.name)
                except (OSError, UserError) as error:
                    log.error("history not sealed; it stays in SQLite for now", cause=str(error))
                try:  # all the more if sealing failed, as that may have been for want of room
                    for name in await self._archiving(archive.expire):
                        log.info("history expired", file=name)
                except (OSError, UserError) as error:
                    log.error("old history not deleted for now", cause=str(error))
            await self._new_day.wait()

    def _archiving(self, job: Callable[[Config], Any]) -> asyncio.Future[Any]:
        return asyncio.shield(self._in_thread(lambda: job(self._config)))
