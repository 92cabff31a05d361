"""The daemon's look at itself: health alerts, the vitals that `status` reads, and the heartbeat.

It runs on a timer and not on the worker's reports, since a worker that hangs reports nothing.
"""

import asyncio
import time
from collections.abc import Callable, Sequence

import structlog

from ntlstream.config.schema import Config
from ntlstream.daemon.health import alerts as health_alerts
from ntlstream.daemon.health.status import Health, log_alert
from ntlstream.daemon.health.symptoms import Findings
from ntlstream.errors import UserError
from ntlstream.notify.dispatcher import Dispatcher
from ntlstream.notify.post import Endpoint
from ntlstream.records import Alert
from ntlstream.store import alerts, operators
from ntlstream.store.database import reading, transaction, writing
from ntlstream.store.overview import Vitals, save_vitals
from ntlstream.system import clock
from ntlstream.times import SECOND

CHECK_SECONDS = 1.0
SAVE_SECONDS = 5.0
RETELL_SECONDS = 30.0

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
        self._began_at: float | None = None
        self._saved_at, self._saved = 0.0, Vitals(0, "stopped")
        self._stored: set[str] = set()  # the kinds that were firing when the store last answered
        self._unstored: dict[str, Alert] = {}  # by kind
        self._untold: list[tuple[Dispatcher, Alert]] = []
        self._tell_at = 0.0
        with reading(config) as db:
            self._logged = max((action.id for action in operators.journal(db)), default=0)

    async def check(self, now: float) -> None:
        self._health.check(now)
        findings, failure = self._health.symptoms.findings(now), None
        try:
            findings |= await asyncio.to_thread(health_alerts.of_the_disk, self._config)
            notices = await asyncio.to_thread(self._look, findings)
            await self._save(now)
            if failure := next(filter(None, (each.failure for each in self._dispatchers)), None):
                raise UserError(failure)  # what is stored now would not get out
            if notices:
                await self._raise(notices)
        except (UserError, OSError) as error:
            failure = str(error)
            await self._raise_unstored(findings, now)
        self._health.symptoms.record_store(failure, now)

    async def beat(self) -> None:
        """Tells an outside watcher that the daemon lives, so that its silence is the alarm."""
        settings = self._config.health
        assert settings.heartbeat_url
        endpoint = Endpoint(settings.heartbeat_url.get_secret_value())
        while True:
            if self._health.symptoms.progress is None:  # or one that dies at each start would beat
                await asyncio.sleep(CHECK_SECONDS)
                continue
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
            self._stored = {alert.kind for alert in alerts.firing(db)}
            findings = findings | health_alerts.of_the_channels(
                db, self._channels, self._started_at
            )
            findings |= health_alerts.of_the_training(db, self._training_failure())
            # What was sent past a full disk is stored late, so that its ending is sent too.
            findings = {kind: each for kind, each in findings.items() if kind not in self._unstored}
            return [
                *self._unstored.values(),
                *health_alerts.changes(db, self._config.plant, findings),
            ]

    async def _raise(self, notices: list[Alert]) -> None:
        await asyncio.to_thread(health_alerts.store, self._config, notices, self._channels)
        self._untold = []
        for alert in notices:
            self._stored.add(alert.kind)
            if self._unstored.pop(alert.kind, None) is None:
                log_alert(alert)
        for dispatcher in self._dispatchers:
            dispatcher.wake()

    async def _raise_unstored(self, findings: Findings, now: float) -> None:
        """The outbox is in the store that fails, so this news goes past it until it is accepted."""
        for kind, found in findings.items():
            if found and kind not in self._stored and kind not in self._unstored:
                plant, at = self._config.plant, clock.now()
                alert = Alert.of_health(plant, kind, at, found.summary, found.about)
                self._unstored[kind], self._tell_at = alert, now
                self._untold += [(each, alert) for each in self._dispatchers]
                log_alert(alert)
        if self._untold and now >= self._tell_at:
            untold, self._tell_at = self._untold, now + RETELL_SECONDS
            done = await asyncio.gather(*(each.send_unrecorded(alert) for each, alert in untold))
            self._untold = [each for each, told in zip(untold, done, strict=True) if not told]

    async def _save(self, now: float) -> None:
        """At every check in the first seconds, which may be all that this run gets."""
        self._began_at = now if self._began_at is None else self._began_at
        vitals, young = self._health.vitals(now), now - self._began_at < 2 * SAVE_SECONDS
        same = (vitals.status, vitals.trouble) == (self._saved.status, self._saved.trouble)
        if young or not same or now - self._saved_at > SAVE_SECONDS:
            await asyncio.to_thread(self._write, vitals)
            self._saved_at, self._saved = now, vitals

    def _write(self, vitals: Vitals) -> None:
        with writing(self._config) as db, transaction(db):
            save_vitals(db, vitals)
