"""A plant's store, monitor and source, from one checkpoint on: poll, step, commit.

Nothing is reported, to the rest of the daemon or to the source, before it is committed.
"""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

from ntlstream.config.calculated import resting_on
from ntlstream.config.schema import Config
from ntlstream.daemon.plant.runtime import Runtime
from ntlstream.daemon.plant.swap import ModelWatch
from ntlstream.errors import UserError
from ntlstream.monitor import CONTEXT, Monitor
from ntlstream.records import SenderTrouble, Step
from ntlstream.sources.source import Batch, Source, StoredState
from ntlstream.store import alerts, history, state, suspensions, verdicts
from ntlstream.store.database import Database, data_version, identity
from ntlstream.system.clock import now

# The least time from commit to commit, on average. It is under a second, and one commit may come
# early, so that the rows of a plant at 1 Hz never wait for it.
COMMIT_SECONDS, EARLY_SECONDS = 0.9, 0.5
NOTICE_SECONDS = 0.03  # for a notice to leave, before the next turn looks ahead


@dataclass(frozen=True)
class Progress:
    """What is reported after each commit, and every few seconds even if nothing happened."""

    steps: list[Step]
    caught_up: bool
    model_version: str | None
    model_tags: tuple[str, ...]  # but for those that are suspended
    trouble: str | None = None  # what is wrong with the source
    damage: str | None = None  # why the active model does not load
    outdated: str | None = None  # the active model, if input waits for it to be trained anew
    senders: tuple[SenderTrouble, ...] = ()
    heard: bool = False  # whether the source's positions have moved


class Session:
    """Its calls come from the scheduler's threads, one at a time."""

    source: Source  # whoever opens it sets this, before the first turn

    def __init__(
        self,
        config: Config,
        db: Database,
        report: Callable[[Progress], None],
        channels: Collection[str],
        runtime: Runtime,
        must_write: bool,
    ) -> None:
        """With `must_write`, even a first commit that changes nothing is written."""
        self._config, self._db, self._report, self._channels = config, db, report, channels
        self._runtime, self._clock = runtime, runtime.clock
        # A fleet cannot wait for its disk with every row. Kafka still has what a power cut undoes.
        self._reads_again = not runtime.single_plant and bool(config.source and config.source.kafka)
        stored, self._file = state.last_checkpoint(db), identity(config)
        serving = stored.model_version if stored else None
        self._models = models = ModelWatch(config, db, serving, self._clock)
        self._monitor = Monitor(config, self._models.bundle)
        context = history.newest_rows(config, CONTEXT)
        if stored:
            self._monitor.restore(stored.snapshot, context)
        self._positions = dict(stored.positions) if stored else {}
        self._reported = dict(self._positions)
        self._stored = None if must_write else stored
        self.resume = StoredState(
            dict(self._positions), history.newest_tick(db), lambda: models.tags, context.tags
        )
        self.stopping = False  # once set, the next turn commits and is the last
        self._batch = Batch([], [], {}, False)
        self._steps: list[Step] = []  # since the last commit
        self._behind = self._last = False
        self._reached: state.Checkpoint | None = None  # if this turn commits
        self._commit_at = -math.inf
        self._seen_version: int | None = None
        self._suspension_ends: float = math.inf
        self._heed_others()

    @property
    def phases(self) -> tuple[Callable[[], None], ...]:
        return self._poll, self._step, self._take_snapshot, self._pack, self._look_ahead

    def _poll(self) -> None:
        self._last = self.stopping
        self._batch = batch = self.source.poll(0)
        moved = not batch.positions.items() <= self._positions.items()
        self._behind = moved and not batch.caught_up
        self._last |= batch.finished
        self._positions.update(batch.positions)

    def _step(self) -> None:
        step = self._monitor.step(self._batch.inputs)
        if rejected := self._batch.rejections:
            step = replace(step, rejections=[*rejected, *step.rejections])
        if len(step.rows) or step.alerts or step.notices or step.rejections or self._batch.losses:
            self._steps.append(step)

    def _take_snapshot(self) -> None:
        at, noticed = self._clock.monotonic(), self._steps and self._steps[-1].notices
        if noticed or self._batch.losses or self._last or at >= self._commit_at:
            self._commit_at = min(max(self._commit_at, at - EARLY_SECONDS), at) + COMMIT_SECONDS
            snapshot, version = self._monitor.snapshot(), self._models.version
            self._reached = state.Checkpoint(dict(self._positions), snapshot, version)

    def _pack(self) -> None:
        """Python runs several times slower between a commit's system calls than here."""
        if self._reached:
            batch, models = self._batch, self._models
            self._packed = state.pack(self._steps)
            self._progress = Progress(
                self._steps,
                batch.caught_up,
                models.version,
                self._watched,
                batch.trouble,
                models.damage,
                senders=_without(self._monitor.senders, self._suspended),
                heard=self._positions != self._reported,
            )

    def _look_ahead(self) -> None:
        """Not with a backlog, which is scored in bulk anyway, and never in a notice's way."""
        if not (self._behind or self._last or (self._steps and self._steps[-1].notices)):
            self._monitor.look_ahead()

    def commit(self) -> float | None:
        """Returns the most seconds until the next turn, or None after the last."""
        reached, self._reached = self._reached, None
        if reached is None:
            return 0 if self._behind else self._commit_at - self._clock.monotonic()
        steps, self._steps = self._progress.steps, []
        if losses := self._batch.losses:
            steps[-1] = self._with_loss(steps[-1], losses)
        if identity(self._config) != self._file:  # SQLite would write to the deleted file
            raise UserError(
                f"{self._config.state_dir}: state.db was removed or replaced while in use. "
                "Stop the daemon before you change this folder."
            )
        noticed = any(step.notices for step in steps)
        if steps or reached != self._stored:
            synced = noticed or self._last or not self._reads_again
            state.commit(self._db, reached, steps, self._channels, self._packed, synced=synced)
            self.source.committed(reached.positions)
            self._stored = reached
        self._report(self._progress)
        self._reported = reached.positions
        if self._last:
            return None
        if self._heed_others() or self._behind:
            return 0
        return NOTICE_SECONDS if noticed else self._runtime.quiet_seconds

    def _with_loss(self, step: Step, losses: tuple[str, ...]) -> Step:
        """Committed with the positions that skip the loss, so that no crash can hide it."""
        summary = f"Some data was never watched: {'; '.join(list(dict.fromkeys(losses))[:5])}."
        alert, new = alerts.of_incident(self._db, self._config.plant, "lost_offsets", summary)
        return replace(step, alerts=[*step.alerts, alert], notices=step.notices + [alert] * new)

    def _heed_others(self) -> bool:
        """Takes up the active model and what operators have said. True if any of that is new."""
        db, monitor, models = self._db, self._monitor, self._models
        seen, self._seen_version = self._seen_version, data_version(db)
        by_time = models.waits or now() >= self._suspension_ends
        if seen == self._seen_version and not by_time:
            return False
        before = models.version, monitor.verdicts, monitor.judged_tags, monitor.suspended
        models.swap_if_due(monitor, history.newest_tick(db))
        suspensions.end_expired(db)
        self._suspension_ends = suspensions.next_end(db) or math.inf
        monitor.verdicts, monitor.judged_tags = verdicts.on_alerts(db), verdicts.tags_on_alerts(db)
        monitor.suspended = list(suspensions.in_force(db))
        self._suspended = resting_on(monitor.suspended, self._config)
        self._watched = tuple(tag for tag in models.tags if tag not in self._suspended)
        return before != (models.version, monitor.verdicts, monitor.judged_tags, monitor.suspended)


def _without(senders: Iterable[SenderTrouble], tags: set[str]) -> tuple[SenderTrouble, ...]:
    left = (replace(each, tags=tuple(t for t in each.tags if t not in tags)) for each in senders)
    return tuple(each for each in left if each.tags)
