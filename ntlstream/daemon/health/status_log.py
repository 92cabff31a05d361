"""Status lines and warnings, so that the log is never quiet while the plant is not watched."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import structlog

from ntlstream.daemon.health.findings import MOST_NAMED
from ntlstream.daemon.plant.worker import Progress
from ntlstream.records import Alert, Rejection, Status, Step
from ntlstream.store.vitals import Vitals
from ntlstream.system.clock import Clock
from ntlstream.system.throttle import Throttle
from ntlstream.times import SECOND, format_duration, format_instant

REPEAT_SECONDS = 300.0  # between status lines, and between warnings of one kind

log = structlog.get_logger()


class StatusLog:
    def __init__(
        self, clock: Clock, no_data_seconds: float, silent_for: float, vitals: Callable[[], Vitals]
    ) -> None:
        """`silent_for` is how long the previous run had gone without a row."""
        self._clock, self._no_data_seconds, self._vitals = clock, no_data_seconds, vitals
        self._repeats = Throttle(REPEAT_SECONDS, clock)
        self._repeats.hold("status")  # until the worker has caught up
        self._row_at = clock.monotonic() - silent_for
        self._silent = False
        self._ever_caught_up = False
        self._progress = Progress([], False, None, ())
        self._newest: Step | None = None
        # Since the last line about each:
        self._rows = 0
        self._stale = 0
        self._rejected: Counter[str] = Counter()
        self._example: Rejection | None = None

    def record(self, progress: Progress) -> None:
        if progress.outdated or self._progress.outdated:  # no input was asked for
            self._row_at = self._clock.monotonic()
        self._progress = progress
        for step in progress.steps:
            for notice in step.notices:
                log_alert(notice)
            for item in step.rejections:
                self._rejected[item.reason] += int(item.count)
                self._example = item
            if len(step.rows):
                self._newest, self._row_at = step, self._clock.monotonic()
                self._rows += len(step.rows)
                self._stale += step.scores.status.tobytes().count(Status.STALE)
        if progress.caught_up and not self._ever_caught_up:
            self._ever_caught_up = True
            self._repeats.release("status")
        self.write_due()

    def write_due(self) -> None:
        """Also called on a timer, since a worker that hangs reports nothing."""
        self._check_silence()
        if self._example and self._repeats.allow("rejected"):
            log.warning(
                "input is being rejected; `ntlstream rejected` shows it",
                **self._rejected,
                example=self._example.detail[:200],
            )
            self._rejected, self._example = Counter(), None
        if self._stale and self._repeats.allow("stale"):
            log.warning("rows are stale and were not scored", rows=self._stale)
            self._stale = 0
        if (missing := self._missing_tags()) and self._repeats.allow("missing"):
            log.warning(
                "tags of the model have no reading", count=len(missing), tags=missing[:MOST_NAMED]
            )
        if self._repeats.allow("status"):
            self._log_status()

    def _check_silence(self) -> None:
        silent_for = self._clock.monotonic() - self._row_at
        silent = silent_for > self._no_data_seconds
        if silent and self._repeats.allow("silent"):
            log.warning(
                "no data: the plant is not being watched. Check its senders and its source",
                silent_for=format_duration(int(silent_for) * SECOND),
            )
        elif self._silent and not silent:
            log.info("data is arriving again")
            self._repeats.release("silent")
        self._silent = silent

    def _missing_tags(self) -> list[str]:
        if self._newest is None:
            return []
        tags = self._progress.model_tags
        rows = self._newest.rows
        values = (rows if rows.tags == tags else rows[-1:].with_tags(tags)).values[-1]
        return [tags[index] for index in np.isnan(values).nonzero()[0].tolist()]

    def _log_status(self) -> None:
        vitals, scores = self._vitals(), self._newest.scores if self._newest else None
        log.info(
            "status",
            status=vitals.status,
            caught_up=self._progress.caught_up,
            model=self._progress.model_version,
            new_rows=self._rows,
            newest_row=scores and format_instant(scores.time[-1]),
            score=None if vitals.score is None else round(vitals.score, 2),
            alerting=scores and bool(scores.alerting[-1]),
        )
        self._rows = 0


def log_alert(alert: Alert) -> None:
    (log.warning if alert.state == "firing" else log.info)(
        f"alert {alert.state}",
        id=alert.id,
        revision=alert.revision,
        started_at=format_instant(alert.started_at),
        kind=alert.kind,
        tags=alert.tags[:MOST_NAMED],
        **({"resolution": alert.resolution} if alert.resolution else {}),
        **(
            {"summary": alert.summary}
            if alert.summary
            else {"peak_score": round(alert.peak_score, 2)}
        ),
    )
