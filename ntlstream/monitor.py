"""The one pipeline, from readings to alerts. The daemon, backtests and the demo all drive it.

It does no I/O and reads no clock. However the same inputs are cut into steps, and wherever it is
restored from a snapshot, it gives the same rows, scores and alerts.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

from ntlstream.config.calculated import with_calculated
from ntlstream.config.schema import Config
from ntlstream.detection import snapshot
from ntlstream.detection.alerting.said import Said
from ntlstream.detection.watch import CONTEXT, Model, Watch, WatchState, follow_limits
from ntlstream.errors import UserError
from ntlstream.records import Input, Rows, SenderTrouble, Step, Verdict
from ntlstream.stream.buffer import Buffer
from ntlstream.stream.grid import Grid
from ntlstream.times import format_duration

__all__ = ["CONTEXT", "Model", "Monitor"]


class Monitor:
    def __init__(self, config: Config, model: Model | None) -> None:
        self._config = config
        self._grid = Grid(config)
        self._buffer = Buffer(CONTEXT, Rows.empty())
        self._state = WatchState()
        self._watch: Watch | None = None
        # What operators have said. The store keeps these, so no snapshot does.
        self.verdicts: Mapping[str, Verdict] = {}  # by alert
        self.judged_tags: Mapping[str, Collection[str]] = {}  # that each covers, if not all
        self.suspended: Collection[str] = ()
        if model is not None:
            self.swap(model)

    @property
    def alerting(self) -> bool:
        """Whether an anomaly is open."""
        return self._state.tracker.alerting

    @property
    def model_version(self) -> str | None:
        return self._watch.model.version if self._watch else None

    @property
    def senders(self) -> tuple[SenderTrouble, ...]:
        """Those that rows wait for or go without."""
        return self._grid.troubles

    def swap(self, model: Model) -> None:
        """Score with this from the next row on."""
        if (period := model.ensemble.period) != self._config.period:
            raise UserError(
                f"Model {model.version} was trained at a period of "
                f"{format_duration(period)}, not {format_duration(self._config.period)}. "
                "Set period back, or train again."
            )
        self._watch = Watch(self._config, model)

    def step(self, inputs: Sequence[Input]) -> Step:
        rows, rejections = self._grid.feed(inputs)
        rows, count = with_calculated(rows, self._config), len(rows)
        recent = self._buffer.extend(rows) if count else rows
        said = Said(self.verdicts, self.judged_tags, self.suspended)
        follow = self._watch.follow if self._watch else partial(follow_limits, self._config)
        scores, outcome = follow(self._state, recent, count, self._grid.breaches, said)
        return Step(rows, scores, list(outcome.alerts.values()), outcome.notices, rejections)

    def snapshot(self) -> bytes:
        """All but the buffer, whose rows are in the history already."""
        return snapshot.encode(self._grid.snapshot(), self._state)

    def restore(self, stored: bytes, recent: Rows) -> None:
        """`recent` holds the last `CONTEXT` rows that were handed out before the snapshot."""
        grid, self._state = snapshot.decode(stored)
        self._grid.restore(grid)
        self._buffer = Buffer(CONTEXT, recent)
