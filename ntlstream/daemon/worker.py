"""The one thread that owns the source and the monitor: poll, step, commit.

Nothing is announced, to the shell or to the source, before it is committed.
"""

import sqlite3
import threading
import time
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass, replace

import structlog

from ntlstream.config.schema import Config
from ntlstream.daemon.swap import ModelWatch
from ntlstream.errors import UserError
from ntlstream.monitor import WINDOW, Monitor
from ntlstream.records import Alert, Step
from ntlstream.sources.source import Source
from ntlstream.store import clock, history, state
from ntlstream.store.database import Database, writing

POLL_SECONDS = 0.2
COMMIT_SECONDS = 1.0
RETRY_SECONDS = 5.0

OpenSource = Callable[[dict[str, int]], Source]

log = structlog.get_logger()


@dataclass(frozen=True)
class Progress:
    """What the worker tells the shell about once a second, even if nothing happened."""

    steps: list[Step]
    caught_up: bool
    model_version: str | None
    model_tags: tuple[str, ...]


class _CommitError(Exception):
    pass


class Worker:
    def __init__(
        self,
        config: Config,
        open_source: OpenSource,
        report: Callable[[Progress], None],
        channels: Collection[str],
    ) -> None:
        self._config = config
        self._open_source = open_source
        self._report = report
        self._channels = channels
        self._stopping = threading.Event()
        self._recovering = False

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        """Returns when stopped, or when the source is finished."""
        while True:
            try:
                with writing(self._config) as db:
                    return self._carry_on(db)
            except (_CommitError, UserError) as error:
                # A disk too full for a commit may be too full to open the store again.
                if isinstance(error, UserError) and not self._recovering:
                    raise
                self._recovering = True
                # The monitor is ahead of the store now, so it is dropped with the source.
                log.error(
                    "cannot store; not monitoring until it can. Is the disk full?",
                    cause=str(error),
                    state_dir=str(self._config.state_dir),
                )
                if self._stopping.wait(RETRY_SECONDS):
                    return None

    def _carry_on(self, db: Database) -> None:
        stored = state.last_checkpoint(db)
        models = ModelWatch(self._config, db, stored.model_version if stored else None)
        monitor = Monitor(self._config, models.bundle)
        if stored:
            monitor.restore(stored.snapshot, history.newest_rows(self._config, WINDOW))
        positions = dict(stored.positions) if stored else {}

        with closing(self._open_source(dict(positions))) as source:
            finished = False
            while not finished and not self._stopping.is_set():
                models.swap_if_due(monitor, history.newest_tick(db))
                steps, caught_up, finished = self._gather(source, monitor, positions)
                reached = state.Checkpoint(dict(positions), monitor.snapshot(), models.version)
                if steps or reached != stored or self._recovering:
                    try:
                        state.commit(db, reached, steps, self._channels)
                    except sqlite3.OperationalError as error:
                        raise _CommitError(error) from None
                    source.committed(reached.positions)
                    stored = reached
                self._recovering = False
                self._report(Progress(steps, caught_up, models.version, models.tags))

    def _gather(
        self, source: Source, monitor: Monitor, positions: dict[str, int]
    ) -> tuple[list[Step], bool, bool]:
        """Steps until a commit is due, moving `positions` along."""
        steps: list[Step] = []
        due = time.monotonic() + COMMIT_SECONDS
        while True:
            batch = source.poll(POLL_SECONDS)
            step = monitor.step(batch.inputs)
            step = replace(step, rejections=[*batch.rejections, *step.rejections])
            if batch.losses:
                step = self._with_loss(step, batch.losses)
            positions.update(batch.positions)
            if len(step.rows) or step.alerts or step.notices or step.rejections:
                steps.append(step)
            if step.notices or batch.finished or self._stopping.is_set() or time.monotonic() > due:
                return steps, batch.caught_up, batch.finished

    def _with_loss(self, step: Step, losses: tuple[str, ...]) -> Step:
        """Committed with the positions that skip the loss, so that no crash can hide it."""
        summary = f"Some data was never watched: {'; '.join(losses[:5])}. Check Kafka's retention."
        alert = Alert.of_health(self._config.plant, "lost_offsets", clock.now(), summary)
        return replace(step, alerts=[*step.alerts, alert], notices=[*step.notices, alert])
