"""One plant's health, built from its worker's reports. The console and `status` show it."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.daemon.health.findings import Findings
from ntlstream.daemon.health.status_log import StatusLog
from ntlstream.daemon.health.symptoms import Symptoms, no_data_seconds
from ntlstream.daemon.plant.worker import Progress
from ntlstream.records import Scores, Status
from ntlstream.store.overview import SCORING
from ntlstream.store.vitals import Vitals, stored_vitals
from ntlstream.system.clock import Clock
from ntlstream.times import SECOND
from ntlstream.training.limits import first_model_rows

LONGEST_RESTART_SECONDS = 300.0  # a daemon that was down for longer starts afresh on the data
_NAMES = {each.value: each.name.lower() for each in Status}


class PlantHealth:
    def __init__(self, config: Config, clock: Clock, shadow: bool = False) -> None:
        self.rows_by_status: Counter[str] = Counter()
        self.rejections: Counter[str] = Counter()
        self._clock, self._shadow = clock, shadow
        last = stored_vitals(config)
        watched_for = (last.watched_until - clock.now()) / SECOND
        down = (clock.now() - last.durations.at) / SECOND
        unseen = last.durations.unseen + down if 0 <= down <= LONGEST_RESTART_SECONDS else 0
        durations = replace(last.durations, unseen=unseen)
        self._symptoms = Symptoms(config, clock.monotonic(), watched_for, durations)
        self._rows_needed = first_model_rows(config)
        self._log = StatusLog(clock, no_data_seconds(config), last.durations.silence, self.vitals)
        self._newest: Scores | None = None

    @property
    def reporting(self) -> bool:
        """Whether the worker has got as far as its first report."""
        return self._symptoms.progress is not None

    def record(self, progress: Progress) -> None:
        self._symptoms.record(progress, self._clock.monotonic())
        for step in progress.steps:
            for item in step.rejections:
                self.rejections[item.reason] += int(item.count)
            if len(step.rows):
                self._newest = step.scores
                for code, count in enumerate(np.bincount(step.scores.status).tolist()):
                    self.rows_by_status[_NAMES[code]] += count
        self._log.record(progress)

    def record_store(self, failure: str | None) -> None:
        """`failure` is why the store cannot be used, or None if it can."""
        self._symptoms.record_store(failure, self._clock.monotonic())

    def check(self) -> Findings:
        """Logs what is due, and returns what the worker's reports show."""
        self._log.write_due()
        return self._symptoms.findings(self._clock.monotonic())

    def status(self) -> str:
        return self._symptoms.status(self._clock.monotonic())

    def vitals(self) -> Vitals:
        symptoms, scores = self._symptoms, self._newest
        at, now, status = self._clock.now(), self._clock.monotonic(), self.status()
        progress = symptoms.progress
        untrained = progress and not (progress.model_version or progress.outdated)
        return Vitals(
            at=at,
            status=status,
            model_version=progress.model_version if progress else None,
            newest_row=int(scores.time[-1]) if scores else None,
            score=float(scores.score[-1]) if scores and status in SCORING else None,
            shadow=self._shadow,
            watched_until=at + int((symptoms.watched_until - now) * SECOND),
            trouble=symptoms.trouble(),
            durations=symptoms.durations(now),
            rows_needed=self._rows_needed if untrained else None,
        )
