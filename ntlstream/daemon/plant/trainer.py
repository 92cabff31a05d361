"""Runs `ntlstream train` in a subprocess: for the first model, on schedule, drift or feedback.

Scoring never waits for it, and a crash there leaves the active model serving.
"""

import asyncio
import sys
import time
from asyncio.subprocess import PIPE, STDOUT
from contextlib import suppress
from pathlib import Path

import structlog

from ntlstream.config.schema import Config
from ntlstream.daemon.plant.worker import Progress
from ntlstream.errors import UserError
from ntlstream.store import history, registry, verdicts
from ntlstream.store.database import reading
from ntlstream.times import SECOND, format_duration
from ntlstream.training.limits import MIN_ROWS
from ntlstream.training.schedule import Schedule

REMIND_SECONDS = 300.0
RETRY_SECONDS = 900.0
SETTLE_SECONDS = 60.0

log = structlog.get_logger()


class Trainer:
    def __init__(self, config: Config, config_path: Path, turn: asyncio.Lock) -> None:
        """The trainers of one process share `turn`, so that only one at a time takes a core."""
        self._config = config
        self._turn = turn
        self._command = [sys.executable, "-P", "-m", "ntlstream", "train"]
        self._command += ["--config", str(config_path.absolute()), "--for"]
        self._needed = max(MIN_ROWS, -(-config.training.min_history // config.period))
        with reading(config) as db:
            self._have = history.usable_rows(db)
            ticks = [entry.newest_tick for entry in registry.entries(db) if entry.newest_tick]
            self._schedule = Schedule(config, max(ticks, default=history.oldest_tick(db)))
        self._caught_up = False
        self._version: str | None = None
        self._news = asyncio.Event()
        self._remind_at, self._reminded_of = 0.0, 0
        self._retry_at, self._tried_with = 0.0, 0
        self._ask_at = 0.0
        self.finished = 0
        self.failure: str | None = None  # why the last training failed, if it did

    def record(self, progress: Progress) -> None:
        if self._version not in (None, progress.model_version):
            self._schedule.forget_drift()
        for step in progress.steps:
            self._have += int(step.rows.has_reading.sum())
            self._schedule.record(step.scores)
        self._caught_up, self._version = progress.caught_up, progress.model_version
        self._news.set()

    async def run(self) -> None:
        while True:
            await self._news.wait()
            self._news.clear()
            may_try = time.monotonic() >= self._retry_at or self._have >= 2 * self._tried_with
            try:
                if self._caught_up and may_try and (cause := self._cause()):
                    async with self._turn:
                        if cause != "first" or self._version is None:  # as it may be by now
                            await self._train(cause)
            except (OSError, UserError) as error:
                self._failed(str(error))

    def _cause(self) -> str | None:
        if self._version is not None:
            return (self._schedule.due or self._feedback()) if self._have >= MIN_ROWS else None
        with reading(self._config) as db:
            if registry.active_version(db) is not None:  # the worker is about to take it up
                return None
        if self._have >= self._needed:
            return "first"
        now = time.monotonic()
        if now >= self._remind_at or self._have - self._reminded_of >= self._needed / 4:
            self._remind_at, self._reminded_of = now + REMIND_SECONDS, self._have
            log.warning(
                "no model yet: recording history, and will train when there is enough. "
                "`ntlstream train FILE` skips the wait",
                rows=self._have,
                rows_needed=self._needed,
                wait=format_duration((self._needed - self._have) * self._config.period),
            )
        return None

    def _feedback(self) -> str | None:
        """An alert was marked false since the last training, and a minute has passed."""
        if self._config.training.retrain_every is None or time.monotonic() < self._ask_at:
            return None
        self._ask_at = time.monotonic() + SETTLE_SECONDS / 4
        with reading(self._config) as db:
            marked_at, trained_at = verdicts.last_false_alert(db), registry.entries(db)[-1].added_at
        return (
            "feedback" if trained_at < marked_at < (time.time() - SETTLE_SECONDS) * SECOND else None
        )

    async def _train(self, cause: str) -> None:
        began = self._schedule.newest
        status, last_line = await self._run_train(cause)
        if status != 0:
            killed = f"killed by signal {-status}; is memory short?"
            self._failed(killed if status < 0 else last_line.removeprefix("Error: "))
            return
        self.failure, self._retry_at = None, 0
        self.finished += 1
        self._schedule.restart(began)
        with reading(self._config) as db:
            entry = registry.entries(db)[-1]
        event = "model promoted" if entry.promoted else "model refused by the gate"
        log.info(event, model=entry.version, reason=entry.reason)

    def _failed(self, cause: str) -> None:
        self.failure, self._tried_with = cause, self._have
        self._retry_at = time.monotonic() + RETRY_SECONDS
        retry_in = format_duration(RETRY_SECONDS * SECOND)
        log.error("training failed", cause=cause, serving=self._version, retry_in=retry_in)

    async def _run_train(self, cause: str) -> tuple[int, str]:
        # It ends when its standard input closes, which also happens if the daemon is killed.
        # Its own process group keeps it out of a terminal's Ctrl-C.
        child = await asyncio.create_subprocess_exec(
            *(*self._command, cause),
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
            process_group=0,
            limit=2**22,
        )
        log.info("training", cause=cause, pid=child.pid, rows=self._have)
        assert child.stdout is not None
        last_line = ""
        try:
            async for line in child.stdout:
                last_line = line.decode(errors="replace").strip() or last_line
            return await child.wait(), last_line
        finally:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()
