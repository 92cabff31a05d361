"""Which of a broker's messages are taken, and with what time. The daemon and samples share it."""

from collections.abc import Collection

from paho.mqtt.client import topic_matches_sub

from ntlstream.config.inputs import TIMESTAMP
from ntlstream.config.schema import Config
from ntlstream.sources.mqtt.connection import Connection
from ntlstream.sources.mqtt.internals import Message
from ntlstream.sources.payloads.decode import MAX_BYTES
from ntlstream.times import MILLISECOND


def has_stamps(config: Config) -> bool:
    assert config.source
    return config.source.payload.time_field[0] != TIMESTAMP


class Taker:
    """A retained message may be of any age, and comes again with each subscription.

    It is taken only from a new subscription, only if it has a stamp of its own, and only by
    exception, where an old value still holds.
    """

    def __init__(self, config: Config, connection: Connection, new_topics: Collection[str]) -> None:
        assert config.source
        assert config.source.mqtt
        self._connection = connection
        self._retained_from = new_topics if config.by_exception and has_stamps(config) else ()
        self._rebirths = None
        if config.source.mqtt.rebirth:
            from ntlstream.sources.mqtt.rebirth import Rebirths  # needs an extra

            self._rebirths = Rebirths()

    def take(self, message: Message) -> tuple[bytes, bytes, int | None] | None:
        """Its value, key and time. An empty one only clears what the broker has retained."""
        value = message.payload[: MAX_BYTES + 1]  # enough to be rejected for its size
        if not value:
            return None
        if message.retained:
            topic = message.topic.decode(errors="replace")
            wanted = any(topic_matches_sub(each, topic) for each in self._retained_from)
            return (value, message.topic, None) if wanted else None
        if self._rebirths and (request := self._rebirths.request(message.topic, value)):
            self._connection.publish(*request)
        return value, message.topic, self._connection.heard_at // MILLISECOND
