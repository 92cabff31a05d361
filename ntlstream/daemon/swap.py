"""Keeps the monitor on the active bundle, which `train` may change at any time."""

from typing import TYPE_CHECKING

import structlog

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.monitor import Monitor
from ntlstream.store import alerts, registry, verdicts
from ntlstream.store.database import Database
from ntlstream.times import format_duration
from ntlstream.training.limits import longest_deferral

if TYPE_CHECKING:
    from ntlstream.bundle import Bundle

log = structlog.get_logger()


class ModelWatch:
    def __init__(self, config: Config, db: Database, serving: str | None) -> None:
        """Starts with the bundle that the snapshot was taken with, as if there had been no stop."""
        self._config = config
        self._db = db
        self._deferred_at: int | None = None
        self._unloadable: str | None = None
        self.bundle: Bundle | None = None
        active = registry.active_version(db)
        if serving is not None and serving != active:
            self.bundle = self._try_to_load(serving)
        if self.bundle is None and active is not None:
            self.bundle = registry.load_bundle(self._config, active)

    @property
    def version(self) -> str | None:
        return self.bundle.version if self.bundle else None

    @property
    def tags(self) -> tuple[str, ...]:
        return self.bundle.tags if self.bundle else ()

    def swap_if_due(self, monitor: Monitor, tick: int | None) -> None:
        active = registry.active_version(self._db)
        if active is None or active in (self.version, self._unloadable):
            self._deferred_at = None
            return
        if monitor.alerting and tick is not None and self._defers(active, tick):
            return
        # With no bundle to fall back on, one that will not load must stop the daemon.
        bundle = (
            self._try_to_load(active) if self.bundle else registry.load_bundle(self._config, active)
        )
        if bundle is not None:
            monitor.swap(bundle)
            log.info("model taken up", model=active, previous=self.version)
            self.bundle = bundle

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
        try:
            return registry.load_bundle(self._config, version)
        except (UserError, OSError) as error:
            log.error("model passed over", model=version, cause=str(error))
            self._unloadable = version
            return None
