"""The one pipeline, from readings to alerts. The daemon, backtests and the demo all drive it.

It does no I/O and reads no clock. However the same inputs are cut into steps, and wherever it is
restored from a snapshot, it gives the same rows, scores and alerts.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

import msgspec
import numpy as np

from ntlstream.config.schema import Config
from ntlstream.detection.alerting.attribution import Suspect
from ntlstream.detection.alerting.tracker import AlertState, Tracker
from ntlstream.detection.alerting.viterbi import Hmm
from ntlstream.detection.profile import WINDOW
from ntlstream.errors import UserError
from ntlstream.records import Codes, Floats, Input, Rows, Scores, Status, Step
from ntlstream.stream.buffer import Buffer
from ntlstream.stream.grid import Grid
from ntlstream.times import format_duration

__all__ = ["WINDOW", "Monitor", "Scorer"]

SNAPSHOT_VERSION = 1


class Scorer(Protocol):
    """Rows have the scorer's tags. `limits` is (2, tags), NaN where none is set."""

    @property
    def version(self) -> str: ...

    @property
    def tags(self) -> tuple[str, ...]: ...

    @property
    def period(self) -> int: ...

    def scoring(self, limits: Floats) -> Callable[[Rows, int], tuple[Floats, Floats, Codes]]:
        """Gives the score, DDCL and status of the last so many rows, which follow its last call's.

        Past a limit there is a score whatever the status, so that it alerts on stale rows too.
        """

    def explain(self, rows: Rows, limits: Floats) -> list[Suspect]:
        """The tags behind the last row's score."""

    def hmm(self, config: Config) -> Hmm: ...


class _Snapshot(msgspec.Struct):
    grid: bytes
    alerts: AlertState
    model_version: str | None


class Monitor:
    def __init__(self, config: Config, scorer: Scorer | None) -> None:
        self._config = config
        self._grid = Grid(config)
        self._buffer = Buffer(WINDOW, Rows.empty())
        self._tracker = Tracker(config, AlertState())
        self._scorer: Scorer | None = None
        if scorer is not None:
            self.swap(scorer)

    @property
    def alerting(self) -> bool:
        return self._tracker.state.open is not None

    @property
    def model_version(self) -> str | None:
        return self._scorer.version if self._scorer else None

    def swap(self, scorer: Scorer) -> None:
        """Score with this from the next row on."""
        if scorer.period != self._config.period:
            raise UserError(
                f"Model {scorer.version} was trained at a period of "
                f"{format_duration(scorer.period)}, not {format_duration(self._config.period)}. "
                "Set period back, or train again."
            )
        self._scorer, self._hmm = scorer, scorer.hmm(self._config)
        self._limits = limits_of(self._config, scorer.tags)
        self._score = scorer.scoring(self._limits)
        self._tracker.doubt()

    def step(self, inputs: Sequence[Input]) -> Step:
        rows, rejections = self._grid.feed(inputs)
        count, scorer = len(rows), self._scorer
        recent = self._buffer.extend(rows) if count else rows
        if scorer is None or not count:
            unknown, status = np.full(count, np.nan), np.full(count, Status.NO_MODEL, np.uint8)
            alerting = np.full(count, self.alerting)
            scores = Scores(rows.time, unknown, unknown, alerting, status, self.model_version)
            return Step(rows, scores, [], [], rejections)

        recent, lead = recent.with_tags(scorer.tags), len(recent) - count
        score, ddcl, status = self._score(recent, count)

        def explain(row: int, back: int) -> list[Suspect]:
            window = recent[max(lead + row - WINDOW, 0) : lead + row + 1 - back]
            return scorer.explain(window, self._limits)

        outcome = self._tracker.follow(recent[lead:], score, self._hmm, explain, scorer.version)
        score[status != Status.OK] = np.nan
        scores = Scores(rows.time, score, ddcl, outcome.alerting, status, scorer.version)
        return Step(rows, scores, list(outcome.alerts.values()), outcome.notices, rejections)

    def snapshot(self) -> bytes:
        """All but the buffer, whose rows are in the history already."""
        state = _Snapshot(self._grid.snapshot(), self._tracker.state, self.model_version)
        return bytes([SNAPSHOT_VERSION]) + msgspec.msgpack.encode(state)

    def restore(self, snapshot: bytes, recent: Rows) -> None:
        """`recent` holds the last `WINDOW` rows that were handed out before the snapshot."""
        if snapshot[:1] != bytes([SNAPSHOT_VERSION]):
            raise UserError("The stored state is from a later release of ntlstream. Upgrade.")
        state = msgspec.msgpack.decode(snapshot[1:], type=_Snapshot)
        self._grid.restore(state.grid)
        self._buffer = Buffer(WINDOW, recent)
        if self._scorer:
            self._score = self._scorer.scoring(self._limits)
        self._tracker.state = state.alerts
        if state.model_version != self.model_version:
            self._tracker.doubt()


def limits_of(config: Config, tags: tuple[str, ...]) -> Floats:
    pairs = [config.tags[tag].limits if tag in config.tags else (None, None) for tag in tags]
    return np.array(pairs, np.float64).T
