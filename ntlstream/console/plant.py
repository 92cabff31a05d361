"""What the console needs of a running plant. The daemon builds one for each."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.store import registry
from ntlstream.store.answers import Overview
from ntlstream.store.database import reading
from ntlstream.store.overview import overview
from ntlstream.store.vitals import Vitals

if TYPE_CHECKING:
    from ntlstream.detection.bundle import Bundle

_CACHED_MODELS = 2
_CONCURRENT_REQUESTS = 4  # so that many users at the console do not slow the scoring
_CONCURRENT_SCANS = 2  # besides: no status or acknowledgement waits for a long span to be read


class Health(Protocol):
    """How the plant's monitoring is doing. The counts are since it started."""

    rows_by_status: Counter[str]
    rejections: Counter[str]  # by reason

    def vitals(self) -> Vitals: ...


class Training(Protocol):
    running: str | None  # the cause of the training that is under way
    failure: str | None  # why the last one failed, if it did


@dataclass(frozen=True)
class ActiveModel:
    bundle: "Bundle"
    level: float  # the score above which alerts open


class PlantHandle:
    def __init__(
        self, config: Config, health: Health, attempts: Mapping[str, Counter[str]]
    ) -> None:
        self.config = config
        self.health = health
        self.attempts = attempts  # to deliver, by channel and outcome
        self.request_slots = asyncio.Semaphore(_CONCURRENT_REQUESTS)
        self.scan_slots = asyncio.Semaphore(_CONCURRENT_SCANS)
        # In a group: copies the state to the shared folder, so that a change survives a takeover.
        self.replicate: Callable[[], Awaitable[None]] | None = None
        self.training: Training | None = None
        self._models: dict[str, ActiveModel] = {}

    def overview(self) -> Overview:
        return overview(self.config, self.health.vitals())

    def model(self, version: str | None = None) -> ActiveModel | None:
        """The one that `scoring_version` names.

        It is loaded anew, since the worker's bundle is not safe to use from another thread.
        """
        if (version := scoring_version(self.config, version)) is None:
            return None
        if (model := self._models.get(version)) is None:
            bundle = load_for_scoring(self.config, version)
            model = ActiveModel(bundle, bundle.hmm(self.config).level)
            self._models = dict([*self._models.items(), (version, model)][-_CACHED_MODELS:])
        return model

    def bundle(self) -> "Bundle":
        if (model := self.model()) is None:
            raise UserError(
                "No model can score yet. Wait for its training, or run `ntlstream train`."
            )
        return model.bundle


def scoring_version(config: Config, version: str | None) -> str | None:
    """That version if it is still kept and can score, or else the active one if that can."""
    with reading(config) as db:
        kept = version in {entry.version for entry in registry.entries(db)}
        if not kept or registry.is_outdated(config, version):
            version = registry.active_version(db)
    return None if registry.is_outdated(config, version) else version


def load_for_scoring(config: Config, version: str) -> "Bundle":
    return registry.load_bundle(config, version).for_scoring()
