"""The settings that say where readings come from and how to read them."""

from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import (
    Field,
    FiniteFloat,
    SecretStr,
    field_validator,
    model_validator,
)

from ntlstream.config.fields import Duration, LocalPath, Names, Section, written


class Tag(Section):
    unit: str | None = None
    description: str | None = None
    limits: tuple[FiniteFloat | None, FiniteFloat | None] = (None, None)
    max_age: Duration | None = None

    @field_validator("limits")
    @classmethod
    def _rising(cls, limits: tuple[float | None, float | None]) -> object:
        low, high = limits
        if low is not None and high is not None and low > high:
            raise ValueError("write the low limit first, such as [0.5, 4.8]")
        return limits


class Tls(Section):
    ca_file: LocalPath | None = None
    cert_file: LocalPath | None = None
    key_file: LocalPath | None = None
    key_password: SecretStr | None = None


class Sasl(Section):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
    username: str
    password: SecretStr


class Kafka(Section):
    bootstrap_servers: Names = Field(min_length=1)
    topics: Names = Field(min_length=1)
    tls: Tls | None = None
    sasl: Sasl | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_tls_is_on(cls, value: object) -> object:
        bare = isinstance(value, dict) and value.get("tls", False) in (None, True)
        return value | {"tls": {}} if isinstance(value, dict) and bare else value


class Payload(Section):
    """`json` is a flat object a row; `reading` is an object that holds one tag's value."""

    format: Literal["json", "reading"] = "json"
    time_field: str = "time"
    tag_field: str = "tag"
    value_field: str = "value"

    @model_validator(mode="before")
    @classmethod
    def _format_alone(cls, value: object) -> object:
        return {"format": value} if isinstance(value, str) else value


class Source(Section):
    kafka: Kafka
    payload: Payload = Payload()
    lateness: Duration = written("30s")


class Files(Section):
    time_column: str | None = None
    time_format: str | None = None
    timezone: ZoneInfo = ZoneInfo("UTC")
    label_column: str | None = None
    ignore_columns: Names = []
