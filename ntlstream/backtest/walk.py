"""Retrains during a backtest as the daemon would, but with time standing still meanwhile."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ntlstream.backtest.summary import Retraining
from ntlstream.config.schema import Config
from ntlstream.detection.bundle import Bundle
from ntlstream.errors import UserError
from ntlstream.monitor import Monitor
from ntlstream.records import Alert, Input, Readings, Rows, Step
from ntlstream.sources.recording import Recording
from ntlstream.training.history.labels import from_alerts
from ntlstream.training.history.past import Past
from ntlstream.training.history.sampling import reader
from ntlstream.training.limits import MIN_ROWS, longest_deferral
from ntlstream.training.retrain import retrain
from ntlstream.training.schedule import Schedule


class WalkForward:
    """Each model learns only from the rows before it, and no label of the recording reaches it."""

    def __init__(self, config: Config, monitor: Monitor, bundle: Bundle) -> None:
        if config.training.retrain_every is None:
            raise UserError("--retrain needs a schedule. Set training.retrain_every, such as 1d.")
        self._config, self._monitor = config, monitor
        self._stride = max(
            min(config.training.retrain_every // 8, longest_deferral(config.period)), config.period
        )
        self._schedule = Schedule(config, None)
        self._active, self._promoted_at = bundle, 0
        self._history: list[Rows] = []
        self._alerts: dict[str, Alert] = {}
        self.retrainings: list[Retraining] = []

    def steps(self, recording: Recording) -> Iterator[Step]:
        for inputs in recording.inputs():
            for item in inputs:
                for piece in self._pieces(item):
                    step = self._monitor.step([piece])
                    yield step
                    if len(step.rows):
                        self._after(step, int(step.rows.time[-1]))

    def _pieces(self, item: Input) -> Iterator[Input]:
        if not isinstance(item, Readings):
            yield item
            return
        cuts = np.flatnonzero(np.diff(item.time // self._stride)) + 1
        for time, tag, value in zip(
            *(np.split(each, cuts) for each in (item.time, item.tag, item.value)), strict=True
        ):
            yield replace(item, time=time, tag=tag, value=value)

    def _after(self, step: Step, tick: int) -> None:
        self._history.append(step.rows)
        self._alerts |= {alert.id: alert for alert in step.alerts}
        self._schedule.record(step.scores)
        if (cause := self._schedule.due) and sum(map(len, self._history)) >= MIN_ROWS:
            self.retrainings.append(self._retrain(tick, cause))
            self._schedule.restart(tick)
        waited = tick - self._promoted_at >= longest_deferral(self._config.period)
        is_new = self._monitor.model_version != self._active.version
        if is_new and (waited or not self._monitor.alerting):
            self._monitor.swap(self._active)
            self._schedule.forget_drift()

    def _retrain(self, tick: int, cause: str) -> Retraining:
        rows = Rows.concat(self._history)
        rows = rows[rows.time >= tick - self._config.training_window]
        self._history = [rows]
        labels = from_alerts(self._alerts.values(), self._config)
        past = Past(reader(rows), rows.tags, int(rows.time[0]), tick, labels)
        try:
            candidate, decision = retrain(self._config, self._active, past)
        except UserError as error:
            return Retraining(tick, cause, None, False, str(error))
        if decision.promoted:
            self._active, self._promoted_at = candidate, tick
        return Retraining(tick, cause, candidate.version, decision.promoted, decision.reason)
