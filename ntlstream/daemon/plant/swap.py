"""Keeps the monitor on the active bundle, which `train` may change at any time."""

from typing import TYPE_CHECKING

import structlog

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.monitor import Monitor
from ntlstream.store import alerts, registry, verdicts
from ntlstream.store.database import Database
from ntlstream.system.clock import Clock
from ntlstream.times import format_duration
from ntlstream.training.limits import longest_deferral

if TYPE_CHECKING:
    from ntlstream.detection.bundle import Bundle

RETRY_SECONDS = 30.0

log = structlog.get_logger()


class ModelWatch:
    def __init__(self, config: Config, db: Database, serving: str | None, clock: Clock) -> None:
        """Starts with the bundle that the snapshot was taken with, as if there had been no stop.

        If that is damaged, one that was active earlier watches the plant better than none.
        """
        self._config = config
        self._db = db
        self._clock = clock
        self._deferred_at: int | None = None
        self._unloadable: dict[str, tuple[float, str]] = {}  # when each was tried, and the cause
        self.bundle: Bundle | None = None
        self.damage: str | None = None  # why the active bundle is not the one in use
        for version in dict.fromkeys(filter(None, [serving, *registry.activations(db)])):
            if self.bundle is None and not registry.is_outdated(config, version):
                self.bundle = self._try_to_load(version)
        self._judge(registry.active_version(db))

    @property
    def version(self) -> str | None:
        return self.bundle.version if self.bundle else None

    @property
    def tags(self) -> tuple[str, ...]:
        return self.bundle.tags if self.bundle else ()

    def swap_if_due(self, monitor: Monitor, tick: int | None) -> None:
        active = registry.active_version(self._db)
        if active is None or active == self.version:
            self._deferred_at = None
        elif not (monitor.alerting and tick is not None and self._defers(active, tick)) and (
            bundle := self._try_to_load(active)
        ):
            monitor.swap(bundle)
            log.info("model taken up", model=active, previous=self.version)
            self.bundle = bundle
        self._judge(active)

    def _judge(self, active: str | None) -> None:
        self.waits = active not in (None, self.version)  # so time may bring a swap
        self.damage = self._unloadable[active][1] if active in self._unloadable else None
        if self.damage and self.bundle is None:
            raise UserError(self.damage)

    def _defers(self, version: str, tick: int) -> bool:
        judged = verdicts.on_alerts(self._db)
        if any(judged.get(alert.id) == "normal" for alert in alerts.firing(self._db)):
            return False
        limit = longest_deferral(self._config.period)
        if self._deferred_at is None:
            self._deferred_at = tick
            log.info(
                "the new model waits for the open alert to end",
                model=version,
                at_most=format_duration(limit),
            )
        return tick - self._deferred_at < limit

    def _try_to_load(self, version: str) -> "Bundle | None":
        """One that failed is tried again now and then, as it may have been restored."""
        tried_at, said = self._unloadable.get(version, (0, None))
        if said and self._clock.monotonic() - tried_at < RETRY_SECONDS:
            return None
        try:
            bundle = registry.load_bundle(self._config, version).for_scoring()
        except UserError as error:
            if not said:
                log.error("model passed over", model=version, cause=str(error))
            self._unloadable[version] = self._clock.monotonic(), str(error)
            return None
        self._unloadable.pop(version, None)
        return bundle
