"""One running plant, as the HTTP side sees it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ntlstream.config.schema import Config
from ntlstream.daemon.health.status import Health
from ntlstream.errors import UserError
from ntlstream.notify.dispatcher import Dispatcher
from ntlstream.store import registry
from ntlstream.store.database import reading
from ntlstream.store.overview import Vitals, overview

if TYPE_CHECKING:
    from ntlstream.detection.bundle import Bundle

_KEPT = 2  # models in memory
_AT_ONCE = 4  # calls, so that a crowd at the console leaves the worker its core


@dataclass(frozen=True)
class Model:
    bundle: "Bundle"
    level: float  # the score above which alerts open


class Plant:
    def __init__(self, config: Config, health: Health, dispatchers: Sequence[Dispatcher]) -> None:
        self.config = config
        self.health = health
        self.dispatchers = dispatchers
        self.turns = asyncio.Semaphore(_AT_ONCE)
        self.share: Callable[[], Awaitable[None]] | None = None  # makes a change outlast a takeover
        self._models: dict[str, Model] = {}

    def vitals(self) -> Vitals:
        return self.health.vitals(time.monotonic())

    def overview(self) -> dict[str, Any]:
        return overview(self.config, self.vitals())

    def model(self, version: str | None = None) -> Model | None:
        """That one while it is kept, or else the active one. A copy: the worker's is its own."""
        with reading(self.config) as db:
            if version not in {entry.version for entry in registry.entries(db)}:
                version = registry.active_version(db)
        if version is None:
            return None
        if (model := self._models.get(version)) is None:
            bundle = registry.load_bundle(self.config, version).for_scoring()
            model = Model(bundle, bundle.hmm(self.config).level)
            self._models = dict([*self._models.items(), (version, model)][-_KEPT:])
        return model

    def bundle(self) -> "Bundle":
        if (model := self.model()) is None:
            raise UserError("There is no model yet. Wait for the first, or run `ntlstream train`.")
        return model.bundle
