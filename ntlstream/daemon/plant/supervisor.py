"""Runs one plant. In a fleet, it starts the plant again whenever it ends."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import structlog

from ntlstream.config.schema import Config
from ntlstream.console.plant import PlantHandle
from ntlstream.daemon.folder import PlantFile
from ntlstream.daemon.group.replicator import MovedError, Replicator
from ntlstream.daemon.plant.running import RunningPlant
from ntlstream.daemon.plant.runtime import Runtime
from ntlstream.errors import UserError
from ntlstream.sources.source import Source, StoredState
from ntlstream.store import copy_requests
from ntlstream.store.locks import sole_daemon
from ntlstream.system.backoff import Backoff
from ntlstream.system.threads import in_thread

FIRST_RESTART_SECONDS, LONGEST_RESTART_SECONDS = 1.0, 60.0
STARTING_SECONDS = 120.0  # a start that takes longer is a failure; no checkup runs yet to say so
STEADY_SECONDS = 10.0  # a plant that fails again sooner has not recovered

OpenPlantSource = Callable[[Config, StoredState], Source]

log = structlog.get_logger()


class Supervisor:
    def __init__(
        self,
        file: PlantFile,
        runtime: Runtime,
        open_source: OpenPlantSource,
        replicator: Replicator | None,
        changed: Callable[[], None],
    ) -> None:
        """`changed` is called when the plant has started, and when `task` has ended."""
        self.file, self.replicator = file, replicator
        self.failure: str | None = None  # the last one, until the plant runs steadily
        self.failures = 0
        self.steady = False
        self.stopping = False
        self._runtime, self._clock = runtime, runtime.clock
        self._open_source, self._changed = open_source, changed
        self._plant: RunningPlant | None = None
        self._up_since: float | None = None
        self._queued = False  # behind other plants that start
        self._seen_at = self._clock.monotonic()
        self._models: object = None
        self._restarts = Backoff(FIRST_RESTART_SECONDS, LONGEST_RESTART_SECONDS, self._clock)
        self._interrupt = asyncio.Event()
        job = self._run_once() if runtime.single_plant else self._keep_running()
        self.task = asyncio.create_task(job)
        self.task.add_done_callback(lambda _: changed())

    @property
    def handle(self) -> PlantHandle | None:
        """A plant that has failed counts as running again only once its worker reports."""
        plant = self._plant
        return plant.handle if plant and (self.failure is None or plant.health.reporting) else None

    def restart(self, file: PlantFile) -> None:
        self.file = file
        self._restarts.reset()
        self._interrupt.set()

    def stop(self) -> None:
        self.stopping = True
        self._interrupt.set()

    def poll(self) -> None:
        """Called about once a second."""
        plant, now = self._plant, self._clock.monotonic()
        if plant or self._queued:
            self._seen_at = now
        elif self.failure is None and now - self._seen_at > STARTING_SECONDS:
            self.failure = "It does not finish starting. Check its disks, and the worker's log."
            log.error("plant is not watched", plant=self.file.config.plant, cause=self.failure)
        if plant and plant.health.reporting:
            self._up_since = now if self._up_since is None else self._up_since
            if now - self._up_since >= STEADY_SECONDS:
                self.steady, self.failure = True, None
                self._restarts.reset()
        if self.replicator and not self.stopping:
            self._update_group(self.replicator)

    def _update_group(self, replicator: Replicator) -> None:
        plant = self._plant
        if plant and self.handle:
            replicator.lease.status = plant.health.status()
        else:
            replicator.lease.status = "failed" if self.failure else "starting"
        if plant and plant.health.reporting:
            replicator.copy_soon |= self._models not in (None, plant.trainer.models)
            self._models = plant.trainer.models
            replicator.copy_if_due()

    async def _keep_running(self) -> None:
        structlog.contextvars.bind_contextvars(plant=self.file.config.plant)
        while not self.stopping:
            self._interrupt.clear()
            try:
                await self._run_once()
            except MovedError:
                break
            except Exception as error:
                self._failed(error, wait := self._restarts.failed())
            else:
                wait = self._restarts.failed()  # a source that keeps finishing must not spin either
            await self._clock.wait(self._interrupt, wait)
        if self.replicator:
            await self.replicator.hand_over()
        log.info("plant stopped")

    async def _run_once(self) -> None:
        file, lock, in_fleet = self.file, ExitStack(), not self._runtime.single_plant
        config = file.config
        try:
            if in_fleet:  # a single plant's folder is the process's own, which it has locked
                await in_thread(lambda: lock.enter_context(sole_daemon(config)))
            if self.replicator:
                await self.replicator.fetch(config)
            self._queued = True
            lock.callback(loaded := await self._runtime.turn_to_start())
            self._queued = False
            if self._interrupt.is_set():
                return
            source = partial(self._open_source, config)
            plant = await in_thread(
                lambda: RunningPlant(config, file.path, source, self._runtime, self.replicator)
            )
            if self.replicator:
                plant.handle.replicate = lambda: in_thread(
                    lambda: copy_requests.ask_for_copy(config)
                )
            if in_fleet:
                log.info("plant starting", state_dir=str(config.state_dir))
            self._plant = plant
            self._changed()
            await plant.run(self._interrupt, loaded)
        finally:
            threads = self._plant.threads if self._plant else set()
            self._plant, self._up_since, self.steady = None, None, False
            if threads:  # a hung thread may still write, so the folder stays locked until it ends
                ended = asyncio.gather(*threads, return_exceptions=True)
                ended.add_done_callback(lambda _: lock.close())
                await asyncio.wait([ended], timeout=1)
            else:
                lock.close()

    def _failed(self, error: Exception, wait: float) -> None:
        known = isinstance(error, UserError | OSError)
        # The cause is sent to the channels, and an unexpected exception's text may hold a secret.
        self.failure = str(error) if known else f"It crashed ({type(error).__name__}). See the log."
        self.failures += 1
        log.error(
            "plant failed and is not watched; the others run on",
            cause=self.failure,
            retry_in=f"{wait:.0f}s",
            exc_info=not known,
        )
