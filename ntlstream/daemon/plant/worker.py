"""Opens a plant's session for the scheduler, and opens it anew after the store has failed."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

import structlog

from ntlstream.config.schema import Config
from ntlstream.daemon.plant.runtime import Runtime
from ntlstream.daemon.plant.session import Progress, Session
from ntlstream.errors import UserError
from ntlstream.sources.source import Source, StoredState
from ntlstream.store import history, registry, state
from ntlstream.store.database import Database, StoreError, verify, writing
from ntlstream.system.threads import in_thread

__all__ = ["OpenSource", "Progress", "Worker"]

UPGRADE_POLL_SECONDS = 1.0
RETRY_SECONDS = 5.0

OpenSource = Callable[[StoredState], Source]

log = structlog.get_logger()


class Worker:
    """`report` is called from any thread. All else belongs to the event loop."""

    def __init__(
        self,
        config: Config,
        open_source: OpenSource,
        report: Callable[[Progress], None],
        channels: Collection[str],
        runtime: Runtime,
        store_failed: Callable[[], object] = lambda: None,
    ) -> None:
        self._config, self._open_source, self._report = config, open_source, report
        self._channels, self._runtime, self._store_failed = channels, runtime, store_failed
        self._stopping = asyncio.Event()
        self._started = False
        self._recovering = False
        self._end_session: Callable[[], None] | None = None

    def stop(self) -> None:
        self._stopping.set()
        if self._end_session:
            self._end_session()

    async def run(self, loaded: Callable[[], None] = lambda: None) -> None:
        """Returns when stopped, or when the source is finished.

        `loaded` is called once the heavy part of the start is over.
        """
        await in_thread(partial(verify, self._config))
        while True:
            try:
                return await self._run_from_checkpoint(loaded)
            except UserError as error:
                # Once it runs, the daemon stays up to tell the channels that the store is failing.
                if not (self._recovering or (self._started and isinstance(error, StoreError))):
                    raise
                self._recovering = True
                self._store_failed()
                # The monitor is ahead of the store now, so it is dropped with the source.
                log.error("cannot store; not monitoring until it can", cause=str(error))
            if await self._runtime.clock.wait(self._stopping, RETRY_SECONDS):
                return None

    async def _run_from_checkpoint(self, loaded: Callable[[], None]) -> None:
        """If it is cancelled, nothing is closed, as a thread may still be using it."""
        opened = ExitStack()
        try:
            db = await in_thread(lambda: opened.enter_context(writing(self._config)))
            meanwhile = opened.enter_context(ExitStack())
            if await self._await_upgrade(db, meanwhile, loaded):
                await in_thread(meanwhile.close)
                await self._serve(db, opened, loaded)
        except Exception as error:  # `writing` puts SQLite's errors into words
            await in_thread(partial(opened.__exit__, type(error), error, error.__traceback__))
            raise
        finally:
            self._end_session = None
        await in_thread(opened.close)

    async def _await_upgrade(
        self, db: Database, meanwhile: ExitStack, loaded: Callable[[], None]
    ) -> bool:
        """No input is read while the trainer replaces an outdated model. False if stopped first."""

        def outdated() -> str | None:
            active = registry.active_version(db)
            return active if registry.is_outdated(self._config, active) else None

        source, receiving = self._config.source, False
        while active := await in_thread(outdated):
            loaded()
            if source and not source.kafka and not receiving:  # only Kafka keeps input meanwhile
                receiving = True
                await in_thread(partial(self._receive_meanwhile, db, meanwhile))
            self._report(Progress([], False, None, (), outdated=active))
            if await self._runtime.clock.wait(self._stopping, UPGRADE_POLL_SECONDS):
                return False
        return True

    def _receive_meanwhile(self, db: Database, meanwhile: ExitStack) -> None:
        """Opens the source, which then fills its inbox though it is never polled."""
        stored = state.last_checkpoint(db)
        resume = StoredState(dict(stored.positions) if stored else {}, history.newest_tick(db))
        meanwhile.enter_context(closing(self._open_source(resume)))

    async def _serve(self, db: Database, opened: ExitStack, loaded: Callable[[], None]) -> None:
        config, runtime = self._config, self._runtime
        session = await in_thread(
            lambda: Session(config, db, self._committed, self._channels, runtime, self._recovering)
        )
        loaded()
        ticket = runtime.scheduler.ticket()
        resume = replace(session.resume, wake=ticket.wake)
        session.source = await in_thread(
            lambda: opened.enter_context(closing(self._open_source(resume)))
        )

        def end_session() -> None:
            session.stopping = True
            ticket.wake()

        self._started, self._end_session = True, end_session
        if not self._stopping.is_set():
            await runtime.scheduler.serve(session, ticket)

    def _committed(self, progress: Progress) -> None:
        self._recovering = False
        self._report(progress)
