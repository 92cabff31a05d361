"""A pointer names a plant's owner and the current copy of its state.

The owner commits it to Kafka as the offset metadata of the plant's partition.
"""

import hmac
from contextlib import suppress

import msgspec
from kafka import KafkaAdminClient, errors

from ntlstream.config.fleet import GroupSettings
from ntlstream.errors import UserError
from ntlstream.sources.kafka.client import CONNECT_SECONDS, connect, unusable
from ntlstream.system import clock

FORMAT = 1
NO_COPY = ""  # the plant is new, whereas None means that its copy is not known


class Pointer(msgspec.Struct, frozen=True):
    format: int
    plant: str = ""
    copy: str | None = None
    worker: str = ""
    status: str = "stopped"
    at: int = 0
    address: str = ""
    signature: str = msgspec.field(default="", name="seal")  # of the address; "seal" in format 1

    def owned(self, group: GroupSettings) -> bool:
        return self.status != "stopped" and abs(clock.now() - self.at) < group.timeout


def decode(metadata: str | None) -> Pointer | None:
    """None if there is none, as after a tool has reset the group's offsets."""
    try:
        return msgspec.json.decode(metadata or "", type=Pointer)
    except ValueError:
        return None


def sign(address: str, token: str) -> str:
    """Proves that a worker with the token gave this address. The token is sent to no other."""
    return hmac.digest(token.encode(), address.encode(), "sha256").hex()[:32]


class PointerReader:
    """Reads the pointers without joining the group. Every call may wait for the broker."""

    def __init__(self, group: GroupSettings) -> None:
        self._group = group
        self._admin: KafkaAdminClient | None = None

    def read(self, partitions: int = 0) -> dict[str, Pointer]:
        """By plant. First gives the ownership topic at least that many partitions."""
        group = self._group
        self._admin = admin = self._admin or connect(
            KafkaAdminClient, group.own_cluster, request_timeout_ms=CONNECT_SECONDS * 1000
        )
        try:
            if partitions:
                self._widen(admin, partitions)
            offsets = admin.list_group_offsets(group.name)[group.name]
        except Exception as error:  # the client raises more than KafkaError, and all are retried
            self.close()
            raise unusable(group.own_cluster, trouble(group, error)) from None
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
