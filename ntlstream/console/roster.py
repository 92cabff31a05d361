"""The plants that the console answers for: those that run here, and why the others do not."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from ntlstream.console.plant import PlantHandle
from ntlstream.errors import UserError
from ntlstream.store.answers import Condition, Overview
from ntlstream.store.overview import WATCHING, in_words

Sample = tuple[str, dict[str, str], float]  # a metric's name, labels and value


@dataclass(frozen=True)
class Absent:
    plant: str
    status: Literal["starting", "failed", "unowned", "elsewhere"]
    detail: str = ""  # the cause of the failure, or the worker that has it
    address: str | None = None  # of that worker

    def overview(self) -> Overview:
        """Has a running plant's fields. For one elsewhere, used if its worker does not answer."""
        words: dict[str, tuple[Condition, str, str]] = {
            "starting": ("waiting", "Not watching yet", "starting"),
            "failed": ("blind", "Blind", self.detail),
            "unowned": ("blind", "Blind", "no worker is known to own it"),
            "elsewhere": (
                "unknown",
                "Unknown",
                f"its worker, {self.detail}, does not answer for it",
            ),
        }
        return {
            "plant": self.plant,
            **in_words(self.status, *words[self.status]),
            "timezone": "UTC",
            "first_model": None,
            "not_scored": {},
            "shadow": False,
            "model_version": None,
            "hold": None,
            "newest_row": None,
            "score": None,
            "firing": [],
            "silences": [],
            "maintenance": [],
            "channels": [],
        }


@dataclass
class Roster:
    running: dict[str, PlantHandle] = field(default_factory=dict)
    absent: dict[str, Absent] = field(default_factory=dict)
    samples: Callable[[], Iterable[Sample]] = list

    def overviews(self) -> dict[str, Overview]:
        return {name: overview_of(plant) for name, plant in list(self.running.items())}

    def alive(self) -> bool:
        """False only if every plant is stalled, as a restart would interrupt the others too."""
        return {plant.health.vitals().status for plant in self.running.values()} != {"stalled"}

    def ready(self) -> bool:
        return all(
            plant.health.vitals().status in WATCHING for plant in self.running.values()
        ) and all(absent.status == "elsewhere" for absent in self.absent.values())


def overview_of(plant: PlantHandle) -> Overview:
    """One plant's damaged store must not break the list or the metrics of the others."""
    try:
        return plant.overview()
    except UserError as error:
        return Absent(plant.config.plant, "failed", str(error)).overview()
