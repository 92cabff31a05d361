"""The one thread that owns the source and the monitor: poll, step, commit.

Nothing is reported, to the rest of the daemon or to the source, before it is committed.
"""

import threading
from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from dataclasses import dataclass, replace

import structlog

from ntlstream.config.calculated import resting_on
from ntlstream.config.schema import Config
from ntlstream.daemon.plant.runtime import Runtime
from ntlstream.daemon.plant.swap import ModelWatch
from ntlstream.errors import UserError
from ntlstream.monitor import CONTEXT, Monitor
from ntlstream.records import SenderTrouble, Step
from ntlstream.sources.source import Batch, Source, StoredState
from ntlstream.store import alerts, history, registry, state, suspensions, verdicts
from ntlstream.store.database import Database, StoreError, identity, verify, writing

POLL_SECONDS = 0.2
COMMIT_SECONDS = 1.0
RETRY_SECONDS = 5.0

OpenSource = Callable[[StoredState], Source]

log = structlog.get_logger()


@dataclass(frozen=True)
class Progress:
    """What the worker reports about once a second, even if nothing happened."""

    steps: list[Step]
    caught_up: bool
    model_version: str | None
    model_tags: tuple[str, ...]  # but for those that are suspended
    trouble: str | None = None  # what is wrong with the source
    damage: str | None = None  # why the active model does not load
    outdated: str | None = None  # the active model, if input waits for it to be trained anew
    senders: tuple[SenderTrouble, ...] = ()
    heard: bool = False  # whether the source's positions have moved


class Worker:
    def __init__(
        self,
        config: Config,
        open_source: OpenSource,
        report: Callable[[Progress], None],
        channels: Collection[str],
        runtime: Runtime,
    ) -> None:
        self._config = config
        self._open_source = open_source
        self._report = report
        self._channels = channels
        self._clock, self._turns = runtime.clock, runtime.scoring
        self._stopping = threading.Event()
        self._started = False
        self._recovering = False

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        """Returns when stopped, or when the source is finished."""
        verify(self._config)
        while True:
            try:
                with writing(self._config) as db:
                    return self._run_from_checkpoint(db) if self._await_upgrade(db) else None
            except UserError as error:
                # Once it runs, the daemon stays up to tell the channels that the store is failing.
                if not (self._recovering or (self._started and isinstance(error, StoreError))):
                    raise
                self._recovering = True
                # The monitor is ahead of the store now, so it is dropped with the source.
                log.error("cannot store; not monitoring until it can", cause=str(error))
                if self._clock.wait_blocking(self._stopping, RETRY_SECONDS):
                    return None

    def _await_upgrade(self, db: Database) -> bool:
        """No input is read while the trainer replaces an outdated model. False if stopped first."""
        while registry.is_outdated(self._config, active := registry.active_version(db)):
            self._report(Progress([], False, None, (), outdated=active))
            if self._clock.wait_blocking(self._stopping, COMMIT_SECONDS):
                return False
        return True

    def _run_from_checkpoint(self, db: Database) -> None:
        stored, opened = state.last_checkpoint(db), identity(self._config)
        with self._turns.take():
            serving = stored.model_version if stored else None
            models = ModelWatch(self._config, db, serving, self._clock)
            monitor = Monitor(self._config, models.bundle)
        context = history.newest_rows(self._config, CONTEXT)
        if stored:
            monitor.restore(stored.snapshot, context)
        positions = dict(stored.positions) if stored else {}
        resume = StoredState(
            dict(positions), history.newest_tick(db), lambda: models.tags, context.tags
        )

        with closing(self._open_source(resume)) as source:
            finished, self._started = False, True
            while not finished and not self._stopping.is_set():
                models.swap_if_due(monitor, history.newest_tick(db))
                _tell_of_operators(monitor, db)  # once a commit, not once a step
                suspended = resting_on(monitor.suspended, self._config)
                before = dict(positions)
                steps, last = self._gather(db, source, monitor, positions)
                finished = last.finished
                if identity(self._config) != opened:  # SQLite would write to the deleted file
                    raise UserError(
                        f"{self._config.state_dir}: state.db was removed or replaced while in use. "
                        "Stop the daemon before you change this folder."
                    )
                reached = state.Checkpoint(dict(positions), monitor.snapshot(), models.version)
                if steps or reached != stored or self._recovering:
                    state.commit(db, reached, steps, self._channels)
                    source.committed(reached.positions)
                    stored = reached
                self._recovering = False
                self._report(
                    Progress(
                        steps,
                        last.caught_up,
                        models.version,
                        tuple(tag for tag in models.tags if tag not in suspended),
                        last.trouble,
                        models.damage,
                        senders=_without(monitor.senders, suspended),
                        heard=positions != before,
                    )
                )

    def _gather(
        self, db: Database, source: Source, monitor: Monitor, positions: dict[str, int]
    ) -> tuple[list[Step], Batch]:
        """Steps until a commit is due, updating `positions`. Also returns the last batch."""
        steps: list[Step] = []
        due = self._clock.monotonic() + COMMIT_SECONDS
        while True:
            batch = source.poll(POLL_SECONDS)
            with self._turns.take():
                step = monitor.step(batch.inputs)
            step = replace(step, rejections=[*batch.rejections, *step.rejections])
            if batch.losses:
                step = self._with_loss(db, step, batch.losses)
            positions.update(batch.positions)
            if len(step.rows) or step.alerts or step.notices or step.rejections:
                steps.append(step)
            urgent = step.notices or batch.losses or batch.finished or self._stopping.is_set()
            if urgent or self._clock.monotonic() > due:
                return steps, batch

    def _with_loss(self, db: Database, step: Step, losses: tuple[str, ...]) -> Step:
        """Committed with the positions that skip the loss, so that no crash can hide it."""
        summary = f"Some data was never watched: {'; '.join(list(dict.fromkeys(losses))[:5])}."
        alert, new = alerts.of_incident(db, self._config.plant, "lost_offsets", summary)
        return replace(step, alerts=[*step.alerts, alert], notices=step.notices + [alert] * new)


def _tell_of_operators(monitor: Monitor, db: Database) -> None:
    suspensions.end_expired(db)
    monitor.verdicts, monitor.judged_tags = verdicts.on_alerts(db), verdicts.tags_on_alerts(db)
    monitor.suspended = list(suspensions.in_force(db))


def _without(senders: Iterable[SenderTrouble], tags: set[str]) -> tuple[SenderTrouble, ...]:
    left = (replace(each, tags=tuple(t for t in each.tags if t not in tags)) for each in senders)
    return tuple(each for each in left if each.tags)
