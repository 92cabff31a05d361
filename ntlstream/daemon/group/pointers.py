"""What an owner commits as its partition's offset metadata, and how anybody reads them all."""

import hmac
from contextlib import suppress

import msgspec
from kafka import KafkaAdminClient, errors

from ntlstream.config.fleet import GroupSettings
from ntlstream.errors import UserError
from ntlstream.sources.kafka.client import CONNECT_SECONDS, connect, unusable
from ntlstream.system import clock

FORMAT = 1
NO_COPY = ""  # the plant is new; None is that nobody knows


class Pointer(msgspec.Struct, frozen=True):
    format: int
    plant: str = ""
    copy: str | None = None
    worker: str = ""
    status: str = "stopped"
    at: int = 0
    address: str = ""
    seal: str = ""

    def owned(self, group: GroupSettings) -> bool:
        return self.status != "stopped" and abs(clock.now() - self.at) < group.timeout


def decode(metadata: str | None) -> Pointer | None:
    """None also for what a tool that resets offsets leaves."""
    try:
        return msgspec.json.decode(metadata or "", type=Pointer)
    except ValueError:
        return None


def seal(address: str, token: str) -> str:
    """Shows that a worker gave this address, before the token is sent there."""
    return hmac.digest(token.encode(), address.encode(), "sha256").hex()[:32]


class Roll:
    """Reads the group from outside. Every call may wait for the broker."""

    def __init__(self, group: GroupSettings) -> None:
        self._group = group
        self._admin: KafkaAdminClient | None = None

    def read(self, partitions: int = 0) -> dict[str, Pointer]:
        """By plant. First makes the ownership topic at least that wide."""
        group = self._group
        self._admin = admin = self._admin or connect(
            KafkaAdminClient, group.cluster, request_timeout_ms=CONNECT_SECONDS * 1000
        )
        try:
            if partitions:
                self._widen(admin, partitions)
            offsets = admin.list_group_offsets(group.name)[group.name]
        except Exception as error:  # the client has more kinds than KafkaError; all mean "again"
            self.close()
            raise unusable(group.cluster, trouble(group, error)) from None
        own = (offsets[place] for place in sorted(offsets) if place.topic == group.topic)
        return {found.plant: found for each in own if (found := decode(each.metadata))}

    def close(self) -> None:
        if self._admin:
            self._admin.close()
            self._admin = None

    def _widen(self, admin: KafkaAdminClient, partitions: int) -> None:
        name = self._group.topic
        (topic,) = admin.describe_topics([name])
        with suppress(errors.TopicAlreadyExistsError, errors.InvalidPartitionsError):  # a race
            if not topic["partitions"]:
                admin.create_topics({name: {"num_partitions": partitions}})
            elif len(topic["partitions"]) < partitions:
                admin.create_partitions({name: partitions})


def trouble(group: GroupSettings, error: Exception) -> str:
    name = type(error).__name__
    if "Authorization" in name:
        return (
            f"it refuses this user ({name}). Grant Read on the group {group.name}, and Read, "
            f"Create and Alter on the topic {group.topic}"
        )
    if isinstance(error, errors.InvalidSessionTimeoutError):
        return "it refuses group.timeout. Keep within its group.min.session.timeout.ms"
    return str(error) if isinstance(error, UserError) else f"the group does not answer ({name})"
