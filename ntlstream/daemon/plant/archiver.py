"""Moves finished days from SQLite to archive files, and deletes files past their retention."""

import asyncio
from collections.abc import Callable
from typing import Any

import structlog

from ntlstream.config.schema import Config
from ntlstream.daemon.health.findings import Finding, Findings
from ntlstream.daemon.plant.worker import Progress
from ntlstream.errors import UserError
from ntlstream.store import archive
from ntlstream.system.clock import SYSTEM_CLOCK, Clock
from ntlstream.times import DAY

RETRY_SECONDS = 300.0

InThread = Callable[[Callable[[], Any]], asyncio.Future[Any]]

log = structlog.get_logger()


class Archiver:
    """Works at the start, whenever the rows reach a new day, and a while after a failure."""

    def __init__(
        self, config: Config, lock: asyncio.Lock, in_thread: InThread, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self._config, self._lock, self._in_thread, self._clock = config, lock, in_thread, clock
        self.findings: Findings = {}
        self._day: int | None = None
        self._new_day = asyncio.Event()

    def record(self, progress: Progress) -> None:
        for step in progress.steps:
            if len(step.rows) and (day := int(step.rows.time[-1]) // DAY) != self._day:
                self._day = day
                self._new_day.set()

    async def run(self) -> None:
        while True:
            self._new_day.clear()
            failure = None
            async with self._lock:
                try:
                    while path := await self._call(archive.seal_next):
                        log.info("history sealed", file=path.name)
                except (OSError, UserError) as error:
                    log.error("history not sealed; it stays in SQLite for now", cause=str(error))
                    failure = f"Finished days cannot be archived, so state.db grows: {error}"
                try:  # also if sealing failed, as a full disk may be the cause
                    for name in await self._call(archive.expire):
                        log.info("history expired", file=name)
                except (OSError, UserError) as error:
                    log.error("old history not deleted for now", cause=str(error))
                    failure = failure or f"History past its retention cannot be deleted: {error}"
            self.findings = {"archive_failing": Finding(failure) if failure else None}
            await (
                self._clock.wait(self._new_day, RETRY_SECONDS) if failure else self._new_day.wait()
            )

    def _call(self, job: Callable[[Config], Any]) -> asyncio.Future[Any]:
        """Shielded, so that after a cancellation the future still tells when the thread ends."""
        return asyncio.shield(self._in_thread(lambda: job(self._config)))
