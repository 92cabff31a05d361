"""One plant's regular health check: it raises health alerts, and saves what `status` reads.

It runs on a timer and not on the worker's reports, since a worker that hangs reports nothing.
"""

import asyncio
from collections.abc import Callable, Sequence

import structlog

from ntlstream.config.schema import Config
from ntlstream.daemon.health import lifecycle
from ntlstream.daemon.health.findings import Findings, check_channels, check_disk, check_training
from ntlstream.daemon.health.plant_health import PlantHealth
from ntlstream.daemon.health.rejected_input import RejectedInput
from ntlstream.daemon.health.status_log import log_alert
from ntlstream.errors import UserError
from ntlstream.notify.bypass import Bypass
from ntlstream.notify.dispatcher import Dispatcher
from ntlstream.notify.routes import channels_for
from ntlstream.records import Alert
from ntlstream.store import alerts, journal
from ntlstream.store.database import Database, reading, transaction
from ntlstream.store.spare import Spare
from ntlstream.store.vitals import Vitals, save_vitals
from ntlstream.system.clock import Clock
from ntlstream.system.throttle import Throttle

SAVE_SECONDS = 5.0

log = structlog.get_logger()


class Checkup:
    def __init__(
        self,
        config: Config,
        health: PlantHealth,
        dispatchers: Sequence[Dispatcher],
        bypass: Bypass,
        training_failure: Callable[[], str | None],
        clock: Clock,
        chores: Callable[[], Findings] = dict,
        store: Spare | None = None,
    ) -> None:
        """`chores` tells how the plant's background jobs are faring."""
        self._config, self._health, self._clock = config, health, clock
        self._dispatchers, self._bypass, self._store = dispatchers, bypass, store or Spare(config)
        self._channels = [dispatcher.name for dispatcher in dispatchers]
        self._training_failure, self._chores = training_failure, chores
        self._rejected = RejectedInput(config, self._channels, clock)
        self._started_at = clock.now()
        self._first_saved_at: float | None = None
        self._saves, self._saved = Throttle(SAVE_SECONDS, clock), Vitals(0, "stopped")
        self._stored: set[str] = set()  # the kinds that were firing when the store last answered
        self._unstored: dict[str, Alert] = {}  # by kind: raised while the store was failing
        self._unsent: dict[str, set[str]] = {}  # by kind: the channels that still need that alert
        with reading(config) as db:
            self._logged = max((action.id for action in journal.entries(db)), default=0)

    async def check(self) -> None:
        findings, failure = self._health.check() | self._chores(), None
        try:
            notices, queued = await asyncio.to_thread(self._notices_due, findings)
            if queued:
                log_alert(queued)
                self._wake_dispatchers()
            await self._save_vitals()
            if failure := next(filter(None, (each.failure for each in self._dispatchers)), None):
                raise UserError(failure)  # a notice that is stored now would not be sent
            if notices:
                await self._send_through_outbox(notices)
        except (UserError, OSError) as error:
            failure = str(error)
            await self._send_past_outbox(findings)
        self._health.record_store(failure)

    def _notices_due(self, findings: Findings) -> tuple[list[Alert], Alert | None]:
        """Those to store, and one about rejected input that is stored already.

        What the disk shows is added to `findings` first, as it also counts if the store fails.
        """
        findings |= check_disk(self._config)
        with self._store.reading() as db:
            self._log_operators_actions(db)
            self._stored, now = {alert.kind for alert in alerts.firing(db)}, self._clock.now()
            findings = findings | check_channels(db, self._channels, self._started_at, now)
            upgrading = self._health.status() == "upgrading"
            findings |= check_training(db, self._training_failure(), upgrading)
            # An alert that went past the outbox is stored now, so that its ending is sent too.
            findings = {kind: each for kind, each in findings.items() if kind not in self._unstored}
            changes = lifecycle.changes(db, self._config, findings, now)
            return [*self._unstored.values(), *changes], self._rejected.review(db)

    def _log_operators_actions(self, db: Database) -> None:
        for action in journal.entries(db, after=self._logged):
            self._logged, who = action.id, action.author
            log.info(f"operator {action.action}", by=who, id=action.alert_id, detail=action.detail)

    async def _send_through_outbox(self, notices: list[Alert]) -> None:
        await asyncio.to_thread(lifecycle.store, self._config, notices, self._channels)
        self._unsent = {}
        for alert in notices:
            self._stored.add(alert.kind)
            if self._unstored.pop(alert.kind, None) is None:
                log_alert(alert)
        self._wake_dispatchers()

    def _wake_dispatchers(self) -> None:
        for dispatcher in self._dispatchers:
            dispatcher.wake()

    async def _send_past_outbox(self, findings: Findings) -> None:
        """Nothing escalates here: the outbox, which later sends the ending, would not know."""
        config = self._config
        for kind, found in findings.items():
            if found and kind not in self._stored and kind not in self._unstored:
                alert = found.as_alert(config, kind, self._clock.now())
                self._unstored[kind] = alert
                self._unsent[kind] = set(channels_for(config, alert)) & set(self._channels)
                log_alert(alert)

        async def send(kind: str, channels: set[str]) -> None:
            channels -= set(await self._bypass.send(config, self._unstored[kind], channels))

        await asyncio.gather(*(send(*each) for each in self._unsent.items()))

    async def _save_vitals(self) -> None:
        """At every check in the first seconds, as a daemon in a crash loop lives no longer."""
        vitals, now = self._health.vitals(), self._clock.monotonic()
        self._first_saved_at = now if self._first_saved_at is None else self._first_saved_at
        changed = (vitals.status, vitals.trouble) != (self._saved.status, self._saved.trouble)
        if changed or now - self._first_saved_at < 2 * SAVE_SECONDS or self._saves.ready():
            await asyncio.to_thread(self._write, vitals)
            self._saved = vitals
            self._saves.hold()  # only now, so that a failing store fails every check

    def _write(self, vitals: Vitals) -> None:
        # They are soon out of date, and a notice's commit would wait for the disk behind them.
        with self._store.writing() as db, transaction(db, synced=False):
            save_vitals(db, vitals)
