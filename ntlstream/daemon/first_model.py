"""With no model, waits for enough history and then runs `ntlstream train` in a subprocess."""

import asyncio
import sys
import time
from asyncio.subprocess import PIPE, STDOUT
from contextlib import suppress
from pathlib import Path

import structlog

from ntlstream.config.schema import Config
from ntlstream.daemon.worker import Progress
from ntlstream.store import chunks, history, registry
from ntlstream.store.database import reading
from ntlstream.times import SECOND, format_duration
from ntlstream.training.limits import MIN_ROWS

REMIND_SECONDS = 300.0
RETRY_SECONDS = 900.0

log = structlog.get_logger()


class FirstModel:
    def __init__(self, config: Config, config_path: Path) -> None:
        self._config = config
        self._command = [sys.executable, "-P", "-m", "ntlstream", "train", "--background"]
        self._command += ["--config", str(config_path.absolute())]
        self._needed = max(MIN_ROWS, -(-config.training.min_history // config.period))
        with reading(config) as db:
            self._have = history.usable_rows(db)
        self._caught_up = False
        self._news = asyncio.Event()
        self._has_model = asyncio.Event()

    def record(self, progress: Progress) -> None:
        if progress.model_version is not None:
            self._has_model.set()
        for step in progress.steps:
            self._have += int(chunks.has_reading(step.rows).sum())
        self._caught_up = progress.caught_up
        self._news.set()

    async def run(self) -> None:
        """Returns once there is a model, whoever trained it."""
        remind_at, reminded_of, retry_at, tried_with = 0.0, 0, 0.0, 0
        while not self._trained():
            now = time.monotonic()
            if self._caught_up and self._have < self._needed:
                if now >= remind_at or self._have - reminded_of >= self._needed / 4:
                    self._say_how_long()
                    remind_at, reminded_of = now + REMIND_SECONDS, self._have
            elif self._caught_up and (now >= retry_at or self._have >= 2 * tried_with):
                tried_with = self._have
                await self._train()
                retry_at = time.monotonic() + RETRY_SECONDS
            self._news.clear()
            await self._news.wait()

    def _trained(self) -> bool:
        with reading(self._config) as db:
            return registry.active_version(db) is not None

    def _say_how_long(self) -> None:
        period = self._config.period
        log.warning(
            "no model yet: recording history, and will train when there is enough. "
            "`ntlstream train FILE` skips the wait",
            rows=self._have,
            rows_needed=self._needed,
            wait=format_duration((self._needed - self._have) * period),
        )

    async def _train(self) -> None:
        log.info("training the first model", rows=self._have)
        try:
            status, last_line = await self._run_train()
        except OSError as error:
            status, last_line = 1, str(error)
        if status != 0 and not self._trained():
            killed = f"killed by signal {-status}; is memory short?"
            log.error(
                "training failed, so there is still no model",
                cause=killed if status < 0 else last_line.removeprefix("Error: "),
                retry_in=format_duration(RETRY_SECONDS * SECOND),
            )

    async def _run_train(self) -> tuple[int, str]:
        # It ends when its standard input closes, which also happens if the daemon is killed.
        # Its own process group keeps it out of a terminal's Ctrl-C.
        child = await asyncio.create_subprocess_exec(
            *self._command, stdin=PIPE, stdout=PIPE, stderr=STDOUT, process_group=0, limit=2**22
        )
        assert child.stdout is not None
        overtaken = asyncio.create_task(self._end_if_overtaken(child))
        last_line = ""
        try:
            async for line in child.stdout:
                if text := line.decode(errors="replace").strip():
                    log.info("training", pid=child.pid, says=text)
                    last_line = text
            return await child.wait(), last_line
        finally:
            overtaken.cancel()
            _kill(child)
            await child.wait()

    async def _end_if_overtaken(self, child: asyncio.subprocess.Process) -> None:
        """A model that someone trains meanwhile must not be replaced by this one."""
        await self._has_model.wait()
        _kill(child)


def _kill(child: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        child.kill()
