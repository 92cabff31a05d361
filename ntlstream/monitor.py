"""The one pipeline, from readings to alerts. The daemon, backtests and the demo all drive it.

It does no I/O and reads no clock. However the same inputs are cut into steps, and wherever it is
restored from a snapshot, it gives the same rows, scores and alerts.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

from ntlstream.config.calculated import with_calculated
from ntlstream.config.schema import Config
from ntlstream.detection import lookahead, snapshot, watch_state
from ntlstream.detection.alerting.outcome import Outcome
from ntlstream.detection.alerting.said import Said
from ntlstream.detection.lookahead import Foresight, Reach
from ntlstream.detection.watch import Model, Watch
from ntlstream.detection.watch_state import WatchState, follow_limits
from ntlstream.errors import UserError
from ntlstream.records import (
    NO_BREACHES,
    Breaches,
    Input,
    Rows,
    Scores,
    SenderTrouble,
    Step,
    Verdict,
)
from ntlstream.stream.buffer import Buffer
from ntlstream.stream.grid import Grid
from ntlstream.times import format_duration

__all__ = ["CONTEXT", "Model", "Monitor"]

CONTEXT = watch_state.CONTEXT + lookahead.MOST_ROWS  # rows that a restored monitor needs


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
        self._said: Said | None = None  # as of the last step
        self._foresight: Foresight | None = None
        self._reach = Reach(config.plant)
        self._untold = Outcome()  # for the next step to hand out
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
        self._drop_foresight()
        self._watch = Watch(self._config, model)

    def step(self, inputs: Sequence[Input]) -> Step:
        rows, rejections = self._grid.feed(inputs)
        rows, breaches = with_calculated(rows, self._config), self._grid.breaches
        said = Said(dict(self.verdicts), dict(self.judged_tags), list(self.suspended))
        if said != self._said or len(breaches.time):
            self._drop_foresight(failed=said == self._said)
        self._said, left, parts = said, rows, []
        while (scores := self._foreseen(left)) is not None:
            parts.append(scores)
            if not len(left := left[len(scores.time) :]):
                break
            if len(left) < lookahead.MOST_ROWS // 2 and not self._untold.alerts:
                self._foresee(left)
        else:
            parts.append(self._follow(left, breaches, said))
        scores = parts[0] if len(parts) == 1 else Scores.concat(parts)
        outcome, self._untold = self._untold, Outcome()
        return Step(rows, scores, list(outcome.alerts.values()), outcome.notices, rejections)

    def look_ahead(self) -> None:
        """Makes the next steps cheap, if they are of a row or two each. See lookahead.py."""
        if not self._foresight:
            self._foresee(Rows.empty())

    def snapshot(self) -> bytes:
        """All but the buffer, whose rows are in the history already."""
        if (foresight := self._foresight) and not foresight.packed:
            foresight.packed = snapshot.pack(self._state)
        packed = foresight.packed if foresight else None
        return snapshot.encode(self._grid.snapshot(), self._state, packed)

    def restore(self, stored: bytes, recent: Rows) -> None:
        """`recent` holds the last `CONTEXT` rows that were handed out before the snapshot."""
        grid, self._state = snapshot.decode(stored)
        self._grid.restore(grid)
        self._buffer, self._foresight = Buffer(CONTEXT, recent), None
        self._drop_foresight()

    def _foresee(self, closed: Rows) -> None:
        """The waiting rows, after those that have `closed` and are not yet scored."""
        if not self._watch or self._said is None:
            return
        waiting = self._grid.waiting(lookahead.MOST_ROWS - len(closed))
        if count := self._reach.next(len(waiting)):
            state, verdicts = self._state, self._said.verdicts
            before = self._buffer.extend(Rows.empty())[-watch_state.CONTEXT :]
            recent = Rows.concat([before, closed, with_calculated(waiting[:count], self._config)])
            count += len(closed)
            self._foresight = Foresight.of(self._watch, state, recent, count, self._said)
            opened = (each.alert.id for each in state.tracker.open)
            state.confirmed = [name for name in opened if verdicts.get(name) == "fault"]

    def _foreseen(self, rows: Rows) -> Scores | None:
        """The scores of as many of the rows as were foreseen."""
        if not (foresight := self._foresight):
            return None
        rows = rows[: len(foresight.rows)]
        if (scores := foresight.take(rows)) is None:
            self._drop_foresight(failed=True)
        elif len(rows):
            self._buffer.add(rows)
            self._state.behind += len(rows)
            if not len(foresight.rows):
                self._state, self._foresight = foresight.state, None
                self._untold = self._untold.then(foresight.outcome)
        return scores

    def _drop_foresight(self, failed: bool = False) -> None:
        """The state catches up with the rows that took their scores from it."""
        state = self._state
        if self._foresight and failed:
            self._reach.failed(state.behind)
        count, state.behind, self._foresight = state.behind, 0, None
        if count:
            recent = self._buffer.extend(Rows.empty())
            self._follow_last(recent, min(count, len(recent)), NO_BREACHES, state.said_before)

    def _follow(self, rows: Rows, breaches: Breaches, said: Said) -> Scores:
        recent = self._buffer.extend(rows) if len(rows) else rows
        return self._follow_last(recent, len(rows), breaches, said)

    def _follow_last(self, recent: Rows, count: int, breaches: Breaches, said: Said) -> Scores:
        follow = self._watch.follow if self._watch else partial(follow_limits, self._config)
        recent = recent[-count - watch_state.CONTEXT :]
        scores, outcome = follow(self._state, recent, count, breaches, said)
        self._untold = self._untold.then(outcome)
        return scores
