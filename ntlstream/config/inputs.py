"""The settings that say where readings come from and how to read them."""

import re
from typing import Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

from pydantic import (
    ByteSize,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from ntlstream.config.fields import Duration, LocalPath, Names, Section, written
from ntlstream.config.kafka import KafkaSettings
from ntlstream.config.mqtt import MqttSettings
from ntlstream.config.opcua import OpcUaSettings

# Conventions for numeric quality codes, which disagree on what is good.
Scheme = Literal["opc-ua", "opc-da", "aveva", "sparkplug", "wincc"]
Format = Literal[
    "json",
    "reading",
    "telegraf",
    "kepware",
    "opc-publisher",
    "plc4x",
    "umh",
    "influx",
    "avro",
    "sparkplug",
    "value",
]

KEY = "$key"  # as `tag_field`: the Kafka message's key, or the MQTT topic
TIMESTAMP = "$timestamp"  # as `time_field`: the Kafka message's own time, or when it arrived
# Formats whose senders report a tag only when it changes.
BY_EXCEPTION = ("kepware", "opc-publisher", "umh", "sparkplug", "value")
# Each format's defaults for `PayloadSettings`.
PRESETS: dict[str, dict[str, object]] = {
    "reading": {"tag_field": "tag", "quality_field": "quality"},
    "telegraf": {
        "items_field": "metrics",
        "row_field": "fields",
        "time_field": "timestamp",
        "quality_field": "fields.Quality, tags.Quality",
    },
    "kepware": {
        "items_field": "values",
        "tag_field": "id",
        "value_field": "v",
        "time_field": "t, timestamp",
        "quality_field": "q",
    },
    "opc-publisher": {
        "items_field": "Messages",
        "row_field": "Payload",
        "value_field": "Value",
        "time_field": "SourceTimestamp, ServerTimestamp, Timestamp",
        "quality_field": "StatusCode, Status",
        "quality": "opc-ua",
    },
    "plc4x": {"row_field": "tags", "time_field": "timestamp"},
    "umh": {"tag_field": KEY, "time_field": "timestamp_ms"},
    "value": {"time_field": TIMESTAMP},
    "influx": {
        "row_field": "fields",
        "time_field": ["timestamp", TIMESTAMP],
        "quality_field": "fields.Quality, tags.Quality",
    },
}


class RegistrySettings(Section):
    url: SecretStr
    username: str | None = None
    password: SecretStr | None = None
    ca_file: LocalPath | None = None

    @field_validator("url")
    @classmethod
    def _http(cls, url: SecretStr) -> SecretStr:
        if not re.fullmatch(r"https?://[^@\s]+", url.get_secret_value()):
            raise ValueError("write an http:// or https:// address; a login goes under username")
        return url


class PayloadSettings(Section):
    """Where a message holds its tags, values and stamps. `format` gives the defaults."""

    format: Format = "json"
    items_field: str | None = None
    row_field: str | None = None
    tag_field: str | None = None
    value_field: str = "value"
    time_field: Names = Field(default=["time"], min_length=1)
    time_format: str | None = None
    quality_field: Names = []
    quality: Scheme | None = None
    names: Literal["full", "short", "topic"] = "full"
    registry: RegistrySettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_preset(cls, value: object) -> object:
        value = {"format": value} if isinstance(value, str) else value
        if not isinstance(value, dict):
            return value
        return PRESETS.get(str(value.get("format", "json")), {}) | value

    @field_validator("time_format")
    @classmethod
    def _usable(cls, spelling: str | None) -> str | None:
        codes = re.findall(r"%(.)", (spelling or "").replace("%%", ""))
        if len(codes) > len(set(codes)):
            raise ValueError("a code stands twice; %m is the month and %M the minute")
        return spelling

    @model_validator(mode="after")
    def _avro_has_schemas(self) -> Self:
        if self.format == "avro" and self.registry is None:
            raise ValueError("avro needs its schemas, such as registry: {url: http://host:8081}")
        if self.names == "topic" and self.format in ("sparkplug", "value", "umh"):
            raise ValueError(f"{self.format} takes its names from the topic anyway; remove names")
        return self


class Terms(NamedTuple):
    """How messages for people speak of a type of source."""

    server: str
    suspects: str  # what to check when no data comes
    rebirth: str = ""  # how to get a Sparkplug node's birth


TERMS = {
    "kafka": Terms(
        "Kafka",
        "the producer, the broker",
        "Have the node send a rebirth, and bridge all of its messages to one partition",
    ),
    "mqtt": Terms(
        "the MQTT broker",
        "the publisher, the broker",
        "Have the node send a rebirth, or let ntlstream ask with source.mqtt.rebirth: true",
    ),
    "opcua": Terms("the OPC UA server", "the server, its devices"),
}
NO_SOURCE = (
    "Add source.kafka, source.mqtt or source.opcua, or let `ntlstream init` write it, as in "
    "`ntlstream init --mqtt HOST --topic 'plant/#'`."
)


class SourceSettings(Section):
    """A live source: a section for its type, and the settings that all types share."""

    kafka: KafkaSettings | None = None
    mqtt: MqttSettings | None = None
    opcua: OpcUaSettings | None = None
    payload: PayloadSettings = PayloadSettings()
    lateness: Duration = written("30s")
    inbox_size: ByteSize = Field(default=ByteSize(10**9), ge=10**7)

    @model_validator(mode="after")
    def _of_one_type(self) -> Self:
        if sum(getattr(self, name) is not None for name in TERMS) != 1:
            raise ValueError("give it exactly one of kafka, mqtt and opcua")
        if self.opcua and self.payload != PayloadSettings():
            raise ValueError("opcua has no payload; remove it")
        if self.mqtt and self.mqtt.rebirth and self.payload.format != "sparkplug":
            raise ValueError("mqtt.rebirth needs payload: sparkplug")
        return self

    @property
    def type(self) -> str:
        return next(name for name in TERMS if getattr(self, name))

    @property
    def by_exception(self) -> bool:
        return bool(self.opcua) or self.payload.format in BY_EXCEPTION


class FileSettings(Section):
    """How recordings are read. What is not set is worked out from each file."""

    time_column: str | None = None
    time_format: str | None = None
    timezone: ZoneInfo = ZoneInfo("UTC")
    label_column: str | None = None
    ignore_columns: Names = []
    tag_column: str | None = None
    device_column: str | None = None
    same_names: Literal["join", "split"] | None = None
    value_column: str | None = None
    quality_column: str | None = None
    quality: Scheme | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheets: Names = []

    @field_validator("encoding")
    @classmethod
    def _known(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError("name an encoding, such as utf-8, cp1251 or shift_jis") from None
        return encoding
