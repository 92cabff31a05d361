"""Runs `ntlstream train` in a subprocess: for the first model, on schedule, drift or feedback.

Scoring does not wait for it, and a crash there leaves the active model serving. The exception is
the upgrade of a model from an earlier release, before which nothing can be scored.
"""

import asyncio
import sys
from asyncio.subprocess import PIPE, STDOUT
from contextlib import suppress
from pathlib import Path

import structlog

from ntlstream.config.schema import Config
from ntlstream.daemon.plant.runtime import Runtime
from ntlstream.daemon.plant.worker import Progress
from ntlstream.errors import UserError
from ntlstream.store import history, registry, verdicts
from ntlstream.store.database import reading
from ntlstream.system.backoff import Backoff
from ntlstream.system.throttle import Throttle
from ntlstream.times import SECOND, format_duration
from ntlstream.training.limits import MIN_ROWS, first_model_rows
from ntlstream.training.schedule import Schedule

REMIND_SECONDS = 300.0
RETRY_SECONDS = 900.0
UPGRADE_RETRY_SECONDS = 60.0  # at first; sooner than otherwise, as the plant is not watched
FEEDBACK_SECONDS = 60.0  # an operator may be about to mark more alerts as false

log = structlog.get_logger()


class Trainer:
    def __init__(self, config: Config, config_path: Path, runtime: Runtime) -> None:
        self._config, self._clock, self._lock = config, runtime.clock, runtime.training
        self._command = [sys.executable, "-P", "-m", "ntlstream", "train"]
        self._command += ["--config", str(config_path.absolute()), "--for"]
        self._needed = first_model_rows(config)
        with reading(config) as db:
            self._rows = history.usable_rows(db)
            ticks = [entry.newest_tick for entry in registry.entries(db) if entry.newest_tick]
            self._schedule = Schedule(config, max(ticks, default=history.oldest_tick(db)))
        self._caught_up = False
        self._version: str | None = None
        self._outdated: str | None = None
        self._upgrade_retries = Backoff(UPGRADE_RETRY_SECONDS, RETRY_SECONDS, self._clock)
        self._reported = asyncio.Event()
        self._reminders, self._rows_at_reminder = Throttle(REMIND_SECONDS, self._clock), 0
        self._retries, self._rows_at_failure = Backoff(RETRY_SECONDS, clock=self._clock), 0
        self._feedback_polls = Throttle(FEEDBACK_SECONDS / 4, self._clock)
        self._finished = 0
        self.running: str | None = None  # the cause of the training that is under way
        self.failure: str | None = None  # why the last training failed, if it did

    @property
    def models(self) -> tuple[str | None, int]:
        """Changes whenever a model is trained or taken up."""
        return self._version, self._finished

    def record(self, progress: Progress) -> None:
        if self._version != progress.model_version:  # a model trained by hand ends a failure too
            self.failure = None
        if self._version not in (None, progress.model_version):
            self._schedule.forget_drift()
        for step in progress.steps:
            self._rows += int(step.rows.has_reading.sum())
            self._schedule.record(step.scores)
        self._caught_up, self._version = progress.caught_up, progress.model_version
        self._outdated = progress.outdated
        self._reported.set()

    async def run(self) -> None:
        while True:
            await self._reported.wait()
            self._reported.clear()
            may_try = self._retries.ready or self._rows >= 2 * self._rows_at_failure
            try:
                if self._outdated:
                    await self._upgrade_if_due()
                elif self._caught_up and may_try and (cause := self._cause()):
                    async with self._lock:
                        if cause != "first" or self._version is None:  # one may have come meanwhile
                            await self._train(cause)
            except (OSError, UserError) as error:
                self._failed(str(error))

    async def _upgrade_if_due(self) -> None:
        if not self._upgrade_retries.ready:
            return
        async with self._lock:
            with reading(self._config) as db:
                if registry.active_version(db) != self._outdated:  # the worker has yet to see it
                    return
                self._schedule.newest = history.newest_tick(db)
            log.warning(
                "not watching yet: input waits while an earlier release's model is trained anew",
                model=self._outdated,
            )
            await self._train("upgrade")

    def _cause(self) -> str | None:
        if self._version is not None:
            return (self._schedule.due or self._feedback()) if self._rows >= MIN_ROWS else None
        with reading(self._config) as db:
            if registry.active_version(db) is not None:  # the worker is about to take it up
                return None
        if self._rows >= self._needed:
            return "first"
        if self._rows - self._rows_at_reminder >= self._needed / 4:
            self._reminders.release()
        if self._reminders.allow():
            self._rows_at_reminder = self._rows
            log.warning(
                "no model yet: recording history, and will train when there is enough. "
                "`ntlstream train FILE` skips the wait",
                rows=self._rows,
                rows_needed=self._needed,
                wait=format_duration((self._needed - self._rows) * self._config.period),
            )
        return None

    def _feedback(self) -> str | None:
        """An alert was marked false since the last training, and a minute has passed."""
        if self._config.training.retrain_every is None or not self._feedback_polls.allow():
            return None
        with reading(self._config) as db:
            marked_at, trained_at = verdicts.last_false_alert(db), registry.entries(db)[-1].added_at
        settled = self._clock.now() - FEEDBACK_SECONDS * SECOND
        return "feedback" if trained_at < marked_at < settled else None

    async def _train(self, cause: str) -> None:
        began = self._schedule.newest
        self.running = cause
        try:
            status, last_line = await self._run_train(cause)
        finally:
            self.running = None
        if status != 0:
            killed = f"killed by signal {-status}; is memory short?"
            self._failed(killed if status < 0 else last_line.removeprefix("Error: "))
            return
        self.failure = None
        self._retries.reset()
        self._finished += 1
        self._schedule.restart(began)
        with reading(self._config) as db:
            entry = registry.entries(db)[-1]
        event = "model promoted" if entry.promoted else "model refused by the gate"
        log.info(event, model=entry.version, reason=entry.reason)

    def _failed(self, cause: str) -> None:
        self.failure, self._rows_at_failure = cause, self._rows
        retries = self._upgrade_retries if self._outdated else self._retries
        retry_in = format_duration(int(retries.failed()) * SECOND)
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
        log.info("training", cause=cause, pid=child.pid, rows=self._rows)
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
