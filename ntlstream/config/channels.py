"""The settings of each type of channel."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    Field,
    PlainValidator,
    SecretStr,
    ValidationInfo,
    create_model,
    model_validator,
)

from ntlstream.config.fields import Duration, Names, Section, written
from ntlstream.config.http import SecretUrl
from ntlstream.config.kafka import KafkaAccess, KafkaSettings

_Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]


class WebhookSettings(Section):
    type: Literal["webhook"]
    url: SecretUrl
    secret: SecretStr | None = Field(default=None, min_length=1)


class SlackSettings(Section):
    type: Literal["slack"]
    url: SecretUrl


class TeamsSettings(Section):
    type: Literal["teams"]
    url: SecretUrl


class PagerDutySettings(Section):
    type: Literal["pagerduty"]
    routing_key: SecretStr
    url: SecretUrl | None = None


class AlertmanagerSettings(Section):
    type: Literal["alertmanager"]
    url: SecretUrl
    group_wait: Duration = written("30s")
    heartbeat: bool = True


class KafkaTopicSettings(KafkaAccess):
    type: Literal["kafka"]
    topic: _Topic
    scores_topic: _Topic | None = None
    bootstrap_servers: Names = []

    @model_validator(mode="after")
    def _logins_need_a_cluster(self) -> Self:
        if (self.tls or self.sasl or self.proxy) and not self.bootstrap_servers:
            raise ValueError("tls, sasl and proxy are for its own cluster; add bootstrap_servers")
        return self

    def cluster(self, source: KafkaSettings | None) -> KafkaSettings | None:
        """Its own, or else the one that the plant is read from."""
        return self.own_cluster if self.bootstrap_servers else source


class AppriseSettings(Section):
    type: Literal["apprise"]
    url: SecretStr


ChannelSettings = (
    WebhookSettings
    | SlackSettings
    | TeamsSettings
    | PagerDutySettings
    | AlertmanagerSettings
    | KafkaTopicSettings
    | AppriseSettings
)

_BY_TYPE: dict[str, type[Section]] = {
    get_args(each.model_fields["type"].annotation)[0]: each for each in get_args(ChannelSettings)
}
_ALL_KEYS = {key for each in _BY_TYPE.values() for key in each.model_fields}
_TypeName: Any = Literal[tuple(_BY_TYPE)]
# Reads only `type`, so that a bad one is reported like any other bad setting.
_Typed = create_model("_Typed", type=(_TypeName, ...))


def _of_its_type(value: object, info: ValidationInfo) -> Section:
    """Pydantic's tagged union would put the type into each error's path, and quote a bad one."""
    given = {} if value is None else value
    _Typed.model_validate(given)
    assert isinstance(given, dict)
    name = given["type"]
    fields = {key: each for key, each in _BY_TYPE[name].model_fields.items() if key != "type"}
    if given.keys() <= _ALL_KEYS:  # otherwise the misspelt key is the better thing to report
        for key in (key for key, each in fields.items() if each.is_required()):
            if given.get(key) in (None, ""):
                raise ValueError(f"a {name} channel needs {key}; add it")
        for key in sorted(given.keys() - {"type", *fields}):
            raise ValueError(f"a {name} channel takes no {key}, only {', '.join(fields)}")
    return _BY_TYPE[name].model_validate(given, context=info.context)


Channels = dict[str, Annotated[ChannelSettings, PlainValidator(_of_its_type)]]


def check_kafka_channels(channels: Channels, source: KafkaSettings | None) -> None:
    for name, channel in channels.items():
        if not isinstance(channel, KafkaTopicSettings):
            continue
        if not channel.cluster(source):
            raise ValueError(f"channels.{name} needs bootstrap_servers, or a source.kafka")
        shared = source and channel.bootstrap_servers in ([], source.bootstrap_servers)
        if source and shared and {channel.topic, channel.scores_topic} & set(source.topics):
            raise ValueError(f"channels.{name} would write to a topic that is read; choose another")
