"""The daemon's look at itself: health alerts, the vitals that `status` reads, and the heartbeat.

It runs on a timer and not on the worker's reports, since a worker that hangs reports nothing.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import structlog

from ntlstream.config.schema import Config
from ntlstream.daemon import health_alerts
from ntlstream.daemon.health import Health, log_alert
from ntlstream.daemon.symptoms import Findings
from ntlstream.errors import UserError
from ntlstream.notify.dispatcher import Dispatcher
from ntlstream.notify.post import Endpoint
from ntlstream.records import Alert
from ntlstream.store import clock, operators
from ntlstream.store.database import reading, transaction, writing
from ntlstream.store.overview import Vitals, save_vitals
from ntlstream.times import SECOND

CHECK_SECONDS = 1.0
SAVE_EVERY = 5 * SECOND

log = structlog.get_logger()


class Checkup:
    def __init__(
        self,
        config: Config,
        health: Health,
        dispatchers: Sequence[Dispatcher],
        training_failure: Callable[[], str | None],
    ) -> None:
        self._config = config
        self._health = health
        self._dispatchers = dispatchers
        self._channels = [dispatcher.name for dispatcher in dispatchers]
        self._training_failure = training_failure
        self._started_at = clock.now()
        self._saved = Vitals(0, "stopped")
        self._unstored: dict[str, Alert] = {}  # by kind
        with reading(config) as db:
            self._logged = max((action.id for action in operators.journal(db)), default=0)

    async def run(self) -> None:
        while True:
            await self.check(time.monotonic())
            await asyncio.sleep(CHECK_SECONDS)

    async def check(self, now: float) -> None:
        self._health.check(now)
        findings, vitals = self._health.symptoms.findings(now), self._health.vitals(now)
        with suppress(UserError, OSError):  # the worker says so when the store fails
            if notices := await asyncio.to_thread(self._look, findings):
                await self._raise(notices)
            if vitals.status != self._saved.status or abs(vitals.at - self._saved.at) > SAVE_EVERY:
                await asyncio.to_thread(self._save, vitals)

    async def beat(self) -> None:
        """Tells an outside watcher that the daemon lives, so that its silence is the alarm."""
        settings = self._config.health
        assert settings.heartbeat_url
        endpoint = Endpoint(settings.heartbeat_url.get_secret_value())
        while True:
            if (status := self._health.symptoms.status(time.monotonic())) != "stalled":
                answer = await endpoint.post({"plant": self._config.plant, "status": status})
                if answer.outcome != "accepted":
                    log.warning("heartbeat not delivered", cause=answer.cause)
            await asyncio.sleep(settings.heartbeat_every / SECOND)

    def _look(self, findings: Findings) -> list[Alert]:
        with reading(self._config) as db:
            for action in operators.journal(db, after=self._logged):
                self._logged, who = action.id, action.author
                log.info(
                    f"operator {action.action}", by=who, id=action.alert_id, detail=action.detail
                )
            findings = findings | health_alerts.of_the_disk(self._config)
            findings |= health_alerts.of_the_channels(db, self._channels, self._started_at)
            findings |= health_alerts.of_the_training(db, self._training_failure())
            # What was sent past a full disk is stored late, so that its ending is sent too.
            findings = {kind: each for kind, each in findings.items() if kind not in self._unstored}
            return [
                *self._unstored.values(),
                *health_alerts.changes(db, self._config.plant, findings),
            ]

    async def _raise(self, notices: list[Alert]) -> None:
        try:
            await asyncio.to_thread(health_alerts.store, self._config, notices, self._channels)
        except UserError:
            for alert in notices:
                if alert.revision == 1 and alert.kind not in self._unstored:
                    self._unstored[alert.kind] = alert
                    log_alert(alert)
                    await asyncio.gather(*(d.send_unrecorded(alert) for d in self._dispatchers))
            return
        for alert in notices:
            if self._unstored.pop(alert.kind, None) is None:
                log_alert(alert)
        for dispatcher in self._dispatchers:
            dispatcher.wake()

    def _save(self, vitals: Vitals) -> None:
        with writing(self._config) as db, transaction(db):
            save_vitals(db, vitals)
        self._saved = vitals
