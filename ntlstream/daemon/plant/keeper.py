"""Keeps one of a fleet's plants running: whatever ends it, it is started again."""

import asyncio
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

import structlog

from ntlstream.config.schema import Config
from ntlstream.console.plant import Plant
from ntlstream.daemon.folder import PlantFile
from ntlstream.daemon.group.custody import Custody, GuardedDispatcher, MovedError
from ntlstream.daemon.plant.running import Host, RunningPlant
from ntlstream.errors import UserError
from ntlstream.notify.channel import Channel
from ntlstream.notify.dispatcher import Dispatcher
from ntlstream.sources.source import Source, StoredState
from ntlstream.store import requests
from ntlstream.store.locks import sole_daemon
from ntlstream.system.threads import in_thread

FIRST_DELAY, LONGEST_DELAY = 1.0, 60.0  # seconds, doubling
STARTING_SECONDS = 120.0  # until then the plant has no checkups of its own
STEADY_SECONDS = 10.0  # a plant that fails again sooner has not recovered

OpenPlantSource = Callable[[Config, StoredState], Source]

log = structlog.get_logger()


class Keeper:
    def __init__(
        self, file: PlantFile, host: Host, open_source: OpenPlantSource, custody: Custody | None
    ) -> None:
        self.file, self.custody = file, custody
        self.failure: str | None = None  # the last, until the plant runs steadily
        self.failures = 0
        self.steady = False
        self.leaving = False
        self._host, self._open_source = host, open_source
        self._plant: RunningPlant | None = None
        self._up_since: float | None = None
        self._seen_at = time.monotonic()
        self._models: object = None
        self._delay = FIRST_DELAY
        self._interrupt = asyncio.Event()
        self.task = asyncio.create_task(self._run())

    @property
    def view(self) -> Plant | None:
        """A plant that has failed counts as running again only once its worker does."""
        shown = self._plant and (self.failure is None or self._plant.reporting)
        return self._plant.view if self._plant and shown else None

    def restart(self, file: PlantFile) -> None:
        self.file, self._delay = file, FIRST_DELAY
        self._interrupt.set()

    def leave(self) -> None:
        self.leaving = True
        self._interrupt.set()

    def look(self) -> None:
        """Called about once a second."""
        plant = self._plant
        if plant:
            self._seen_at = time.monotonic()
        elif self.failure is None and time.monotonic() - self._seen_at > STARTING_SECONDS:
            self.failure = "It does not finish starting. Check its disks, and the worker's log."
            log.error("plant is not watched", plant=self.file.config.plant, cause=self.failure)
        if plant and plant.reporting:
            self._up_since = self._up_since or time.monotonic()
            if time.monotonic() - self._up_since >= STEADY_SECONDS:
                self.steady, self.failure, self._delay = True, None, FIRST_DELAY
        if (custody := self.custody) is None or self.leaving:
            return
        view = self.view
        custody.tenure.status = (
            view.health.symptoms.status(time.monotonic())
            if view
            else ("failed" if self.failure else "starting")
        )
        if plant and plant.reporting:
            custody.news |= self._models not in (None, plant.models)
            self._models = plant.models
            custody.copy_if_due()

    async def _run(self) -> None:
        structlog.contextvars.bind_contextvars(plant=self.file.config.plant)
        while not self.leaving:
            self._interrupt.clear()
            try:
                await self._once(self.file)
            except MovedError:
                break
            except Exception as error:
                self._failed(error)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._interrupt.wait(), self._delay)
            self._delay = min(2 * self._delay, LONGEST_DELAY)
        if self.custody:
            await self.custody.hand_over()
        log.info("plant stopped")

    async def _once(self, file: PlantFile) -> None:
        config, lock = file.config, ExitStack()
        try:
            await in_thread(lambda: lock.enter_context(sole_daemon(config)))
            dispatcher: Callable[[Config, str, Channel], Dispatcher] = Dispatcher
            if self.custody:
                await self.custody.fetch(config)
                dispatcher = partial(GuardedDispatcher, self.custody)
            source = partial(self._open_source, config)
            plant = await in_thread(
                lambda: RunningPlant(config, file.path, source, self._host, dispatcher)
            )
            if self.custody:
                plant.view.share = lambda: in_thread(lambda: requests.ask_for_copy(config))
            log.info("plant starting", state_dir=str(config.state_dir))
            self._plant = plant
            await plant.run(self._interrupt)
        finally:
            threads = self._plant.threads if self._plant else set()
            self._plant, self._up_since, self.steady = None, None, False
            if threads:  # one that hangs may yet write, so the folder stays locked until it ends
                ended = asyncio.gather(*threads, return_exceptions=True)
                ended.add_done_callback(lambda _: lock.close())
                await asyncio.wait([ended], timeout=1)
            else:
                lock.close()

    def _failed(self, error: Exception) -> None:
        known = isinstance(error, UserError | OSError)
        # Another exception's text may hold anything, and the cause goes to the channels.
        self.failure = str(error) if known else f"It crashed ({type(error).__name__}). See the log."
        self.failures += 1
        log.error(
            "plant failed and is not watched; the others run on",
            cause=self.failure,
            retry_in=f"{self._delay:.0f}s",
            exc_info=not known,
        )
