"""The settings that the plants of one folder share: fleet.yaml."""

import hashlib
import re
import socket
from pathlib import Path

from pydantic import Field, field_validator

from ntlstream.config.fields import LocalPath, PositiveDuration, Section, written
from ntlstream.config.http import HttpSettings
from ntlstream.config.kafka import KafkaAccess
from ntlstream.times import MINUTE, SECOND

FLEET_FILE = "fleet.yaml"
PLANTS = "plants"  # in a fleet's state folder, the folder of its plants' state folders


def folder_name(plant: str) -> str:
    """The plant's name where it is safe as a folder's, and otherwise one that no other gives."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", plant)
    digest = hashlib.sha256(plant.encode(errors="replace")).hexdigest()[:12]
    return plant if plain == plant else f"{plain}.{digest}"


class GroupSettings(KafkaAccess):
    name: str = Field(default="ntlstream", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    shared_dir: LocalPath
    worker: str = Field(default_factory=socket.gethostname, min_length=1, max_length=100)
    address: str | None = Field(default=None, max_length=300)
    timeout: PositiveDuration = written("15s")
    copy_every: PositiveDuration = written("15m")

    @field_validator("address")
    @classmethod
    def _origin(cls, address: str | None) -> str | None:
        if address is not None and not re.fullmatch(r"https?://[\w.:\[\]-]+/?", address):
            raise ValueError("write an address with no path or login, such as http://10.0.0.7:8642")
        return address and address.rstrip("/")

    @field_validator("timeout")
    @classmethod
    def _as_brokers_allow(cls, timeout: int) -> int:
        if not 6 * SECOND <= timeout <= MINUTE:
            raise ValueError("write from 6s to 1m")
        return timeout

    @property
    def topic(self) -> str:
        return f"{self.name}.owners"


class FleetSettings(Section):
    state_dir: LocalPath = Path("state")
    http: HttpSettings = HttpSettings()
    group: GroupSettings | None = None

    @property
    def common_dir(self) -> Path:
        """For what all the plants share, such as the console's tokens."""
        return self.group.shared_dir if self.group else self.state_dir

    def state_of(self, plant: str) -> Path:
        return self.state_dir / PLANTS / folder_name(plant)
