"""Chooses the live source that the settings name. Only this file knows all the types."""

from collections.abc import Callable

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.sources.inbox.receiver import Receiver
from ntlstream.sources.inbox.source import InboxSource
from ntlstream.sources.kafka import sample as kafka_sample
from ntlstream.sources.kafka.shared import Clusters
from ntlstream.sources.kafka.source import KafkaSource
from ntlstream.sources.mqtt import sample as mqtt_sample
from ntlstream.sources.mqtt.receiver import MqttReceiver
from ntlstream.sources.sample import Listening, Sample
from ntlstream.sources.source import Source, StoredState


def opener(many_plants: bool) -> Callable[[Config, StoredState], Source]:
    """What opens a plant's source. Many plants share their connections to Kafka."""
    clusters = Clusters() if many_plants else None

    def open_source(config: Config, stored: StoredState) -> Source:
        assert config.source
        if config.source.kafka:
            return KafkaSource(config, stored, clusters)
        return InboxSource(config, stored, _parts(config.source.type)[0])

    return open_source


def take_sample(config: Config, listening: Listening) -> Sample:
    """Looks at what the source sends, without disturbing a daemon that reads it."""
    assert config.source
    if config.source.kafka:
        return kafka_sample.take_sample(config.source.kafka)
    return _parts(config.source.type)[1](config, listening)


def _parts(kind: str) -> tuple[type[Receiver], Callable[[Config, Listening], Sample]]:
    """A type's receiver, and what takes its sample."""
    if kind == "mqtt":
        return MqttReceiver, mqtt_sample.take_sample
    try:
        from ntlstream.sources.opcua import receiver, sample
    except ModuleNotFoundError:
        raise UserError(
            "source.opcua needs an extra. Install ntlstream[opcua] in the same way as ntlstream."
        ) from None
    return receiver.OpcUaReceiver, sample.take_sample
