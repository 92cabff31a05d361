"""Says in the log how the daemon is doing, so that it never looks healthy while blind.

Times named `now` are seconds on a monotonic clock.
"""

from collections import Counter

import numpy as np
import structlog

from ntlstream.config.schema import Config
from ntlstream.daemon.health.symptoms import Symptoms, patience
from ntlstream.daemon.plant.worker import Progress
from ntlstream.records import Alert, Rejection, Status, Step
from ntlstream.store.overview import WATCHING, Vitals, stored_vitals
from ntlstream.system import clock
from ntlstream.times import SECOND, format_duration, format_instant

REPEAT_SECONDS = 300.0  # between status lines, and between warnings of one kind
NAMED_TAGS = 10

log = structlog.get_logger()


class Health:
    def __init__(self, config: Config, now: float, shadow: bool = False) -> None:
        last = stored_vitals(config)
        sound_for = (last.sound_until - clock.now()) / SECOND
        self.symptoms = Symptoms(config, now, sound_for, last.lasting)
        self.rows_by_status: Counter[str] = Counter()
        self.rejections: Counter[str] = Counter()
        self._shadow = shadow
        self._patience = patience(config)
        self._said_at: dict[str, float] = {"status": now}
        self._row_at = now - last.lasting.silence
        self._silent = False
        self._ever_caught_up = False
        self._progress = Progress([], False, None, ())
        self._newest: Step | None = None
        self._rows = 0
        self._stale = 0
        self._rejected: Counter[str] = Counter()
        self._example: Rejection | None = None

    def record(self, progress: Progress, now: float) -> None:
        self._progress = progress
        self.symptoms.record(progress, now)
        for step in progress.steps:
            for notice in step.notices:
                log_alert(notice)
            for item in step.rejections:
                self._rejected[item.reason] += int(item.count)
                self.rejections[item.reason] += int(item.count)
                self._example = item
            if len(step.rows):
                self._newest, self._row_at = step, now
                self._rows += len(step.rows)
                for code, count in enumerate(np.bincount(step.scores.status).tolist()):
                    self.rows_by_status[Status(code).name.lower()] += count
                self._stale += int((step.scores.status == Status.STALE).sum())
        if progress.caught_up and not self._ever_caught_up:
            self._ever_caught_up = True
            del self._said_at["status"]
        self.check(now)

    def vitals(self, now: float) -> Vitals:
        status, scores = self.symptoms.status(now), self._newest.scores if self._newest else None
        score = float(scores.score[-1]) if scores and status in WATCHING else None
        newest = int(scores.time[-1]) if scores else None
        at, version = clock.now(), self._progress.model_version
        sound_until = at + int((self.symptoms.sound_until - now) * SECOND)
        trouble, lasting = self.symptoms.trouble(), self.symptoms.lasting(now)
        return Vitals(
            at, status, version, newest, score, self._shadow, sound_until, trouble, lasting
        )

    def check(self, now: float) -> None:
        """Also called on a timer, since a worker that hangs reports nothing."""
        self._check_silence(now)
        if self._example and self._due("rejected", now):
            log.warning(
                "input is being rejected; `ntlstream rejected` shows it",
                **self._rejected,
                example=self._example.detail[:200],
            )
            self._rejected, self._example = Counter(), None
        if self._stale and self._due("stale", now):
            log.warning("rows are stale and were not scored", rows=self._stale)
            self._stale = 0
        if (missing := self._missing_tags()) and self._due("missing", now):
            log.warning(
                "tags of the model have no reading", count=len(missing), tags=missing[:NAMED_TAGS]
            )
        if self._due("status", now):
            self._log_status(self.symptoms.status(now))

    def _check_silence(self, now: float) -> None:
        silent = now - self._row_at > self._patience
        if silent and self._due("silent", now):
            log.warning(
                "no data: the plant is not being watched. Check the producer and the broker",
                silent_for=format_duration(int(now - self._row_at) * SECOND),
            )
        elif self._silent and not silent:
            log.info("data is arriving again")
            del self._said_at["silent"]
        self._silent = silent

    def _missing_tags(self) -> list[str]:
        if self._newest is None:
            return []
        tags = self._progress.model_tags
        values = self._newest.rows[-1:].with_tags(tags).values[0]
        return [tags[index] for index in np.flatnonzero(np.isnan(values))]

    def _log_status(self, status: str) -> None:
        scores = self._newest.scores if self._newest else None
        log.info(
            "status",
            status=status,
            caught_up=self._progress.caught_up,
            model=self._progress.model_version,
            new_rows=self._rows,
            newest_row=scores and format_instant(scores.time[-1]),
            score=round(float(scores.score[-1]), 2) if scores and status in WATCHING else None,
            alerting=scores and bool(scores.alerting[-1]),
        )
        self._rows = 0

    def _due(self, kind: str, now: float) -> bool:
        if kind in self._said_at and now - self._said_at[kind] < REPEAT_SECONDS:
            return False
        self._said_at[kind] = now
        return True


def log_alert(alert: Alert) -> None:
    (log.warning if alert.state == "firing" else log.info)(
        f"alert {alert.state}",
        id=alert.id,
        revision=alert.revision,
        started_at=format_instant(alert.started_at),
        kind=alert.kind,
        tags=alert.tags[:NAMED_TAGS],
        **(
            {"summary": alert.summary}
            if alert.summary
            else {"peak_score": round(alert.peak_score, 2)}
        ),
    )
