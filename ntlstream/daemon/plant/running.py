"""One running plant: its worker, and the tasks around it, none of which delays a score.

The first part to fail stops them all, so a plant never runs with a part missing.
"""

import asyncio
import random
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

import structlog

from ntlstream.config.schema import Config
from ntlstream.console.plant import PlantHandle
from ntlstream.daemon.group.replicator import Replicator
from ntlstream.daemon.health.checkup import Checkup
from ntlstream.daemon.health.findings import Findings
from ntlstream.daemon.health.heartbeat import send_heartbeats
from ntlstream.daemon.health.plant_health import PlantHealth
from ntlstream.daemon.plant.archiver import Archiver
from ntlstream.daemon.plant.runtime import Runtime
from ntlstream.daemon.plant.trainer import Trainer
from ntlstream.daemon.plant.worker import OpenSource, Progress, Worker
from ntlstream.errors import UserError
from ntlstream.notify.bypass import Bypass
from ntlstream.notify.channels import open_channel
from ntlstream.notify.channels.kafka import KafkaTopic
from ntlstream.notify.dispatcher import Dispatcher
from ntlstream.notify.score_publisher import ScorePublisher
from ntlstream.store import outbox, score_feed
from ntlstream.store.database import transaction, writing
from ntlstream.store.spare import Spare
from ntlstream.store.vitals import save_vitals
from ntlstream.system.threads import in_thread

# How long a stop waits for each. These are for real work, so they do not follow the given clock.
WORKER_GRACE_SECONDS = 15.0
DELIVERY_GRACE_SECONDS = 5.0

log = structlog.get_logger()


class RunningPlant:
    def __init__(
        self,
        config: Config,
        config_path: Path,
        open_source: OpenSource,
        runtime: Runtime,
        ownership: Replicator | None = None,
    ) -> None:
        self._replicator = ownership
        self._config, self._runtime, clock = config, runtime, runtime.clock
        channels = {
            name: open_channel(config, name, runtime.console_url)
            for name in config.channels
            if not runtime.shadow
        }
        self._publishers = [
            ScorePublisher(config, name, channel, channel.scores_topic, clock)
            for name, channel in channels.items()
            if isinstance(channel, KafkaTopic) and channel.scores_topic
        ]
        self.health = PlantHealth(config, clock, runtime.shadow)
        self._prepare()
        self._worker = Worker(
            config, open_source, self._queue_report, channels.keys(), runtime, self._drop_spare
        )
        self._caught_up = asyncio.Event()  # once, since the start
        self._spare_dropped = False
        self.trainer = Trainer(config, config_path, runtime)
        self._archiver = Archiver(config, runtime.archiving, self._in_thread, clock)
        self._store = Spare(config)
        self._dispatchers = [
            Dispatcher(config, name, channel, clock, ownership, runtime.timer_stretch, self._store)
            for name, channel in channels.items()
        ]
        attempts = {each.name: each.attempts for each in self._dispatchers}
        bypass = Bypass(runtime.console_url, clock, ownership, attempts)
        self._checkup = Checkup(
            config,
            self.health,
            self._dispatchers,
            bypass,
            lambda: self.trainer.failure,
            clock,
            self._chores,
            self._store,
        )
        self._store.keep()
        self.handle = PlantHandle(config, self.health, attempts)
        self.handle.training = self.trainer
        self.threads: set[asyncio.Future[Any]] = set()  # that may still write to the state folder

    def _chores(self) -> Findings:
        copies = self._replicator.findings() if self._replicator else {"copy_failing": None}
        return self._archiver.findings | copies

    def _prepare(self) -> None:
        if self._runtime.shadow:
            log.warning("shadow mode: alerts are recorded, and nobody is notified")
        elif not self._config.channels:
            log.warning("no channels are set, so alerts reach only this log and `ntlstream alerts`")
        with writing(self._config) as db, transaction(db):
            save_vitals(db, self.health.vitals())
            for publisher in self._publishers:
                score_feed.begin(db, publisher.name)
            for name, count in outbox.waiting(db).items():
                if name not in self._config.channels:
                    log.warning(
                        "notices wait for a channel that is not set", channel=name, count=count
                    )

    def _background_jobs(self) -> list[Coroutine[Any, Any, Any]]:
        jobs = [self._archiver.run(), self.trainer.run(), self._check()]
        jobs += [publisher.run() for publisher in self._publishers]
        if (url := self._config.health.heartbeat_url) and not self._runtime.shadow:
            address, clock = url.get_secret_value(), self._runtime.clock
            jobs.append(send_heartbeats(self._config, address, self.health, clock))
        return jobs

    async def run(self, stop: asyncio.Event, loaded: Callable[[], None]) -> None:
        """Returns once `stop` is set or the source is finished, and leaves no task behind."""
        self._loop = asyncio.get_running_loop()
        self._crashed: asyncio.Future[None] = self._loop.create_future()  # in `_record`
        worker = self._tracked(asyncio.create_task(self._worker.run(loaded)))
        deliveries = [asyncio.create_task(each.run()) for each in self._dispatchers]
        jobs = [asyncio.create_task(job) for job in (*self._background_jobs(), stop.wait())]
        parts = [worker, self._crashed, *deliveries, *jobs]
        try:
            await self._until_one_ends(worker, deliveries, parts)
        finally:
            self._worker.stop()
            for task in (*deliveries, *jobs):
                task.cancel()
            closed = self._in_thread(self._store.close)
            await asyncio.wait([*deliveries, *jobs, closed], timeout=DELIVERY_GRACE_SECONDS)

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
        self._runtime.inbox.empty()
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
        return self._tracked(in_thread(function))

    def _tracked(self, future: asyncio.Future[Any]) -> asyncio.Future[Any]:
        self.threads.add(future)
        future.add_done_callback(self.threads.discard)
        return future

    def _drop_spare(self) -> None:
        """What an open connection has cached can hide damage from the checkup."""
        self._spare_dropped = True
        self._in_thread(self._store.close)

    async def _check(self) -> None:
        """Also once it has caught up, as a daemon in a crash loop may not live to the next."""
        while True:
            sooner = asyncio.Event() if self._caught_up.is_set() else self._caught_up
            await self._checkup.check()
            # Jittered, so that plants that start together do not all want a thread together.
            seconds = self._runtime.check_seconds * random.uniform(0.8, 1.2)
            await self._runtime.clock.wait(sooner, seconds)

    def _queue_report(self, progress: Progress) -> None:
        """Runs in any thread."""
        if self._spare_dropped:
            self._spare_dropped = False
            self._store.keep()
        urgent = any(step.notices for step in progress.steps) or not self.health.reporting
        self._runtime.inbox.post(self._loop, partial(self._record, progress), urgent)

    def _record(self, progress: Progress) -> None:
        try:
            for dispatcher in self._dispatchers:
                dispatcher.catching_up = not progress.caught_up
                if any(step.notices for step in progress.steps):
                    dispatcher.wake()
            self._archiver.record(progress)
            self.health.record(progress)
            self.trainer.record(progress)
            if progress.caught_up:
                self._caught_up.set()
        except Exception as error:
            if not self._crashed.done():
                self._crashed.set_exception(error)
