"""The settings of one plant. Durations are microseconds once read."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ntlstream.times import DAY, HOUR, MILLISECOND, MONTH, WEEK, parse_duration

_BUDGET_UNITS = {"hour": HOUR, "day": DAY, "week": WEEK, "month": MONTH}


def _duration(value: object) -> int:
    duration = parse_duration(str(value))
    if duration > 36_500 * DAY:
        raise ValueError("at most 36500d")
    return duration


def _not_zero(duration: int) -> int:
    if duration < MILLISECOND:
        raise ValueError("at least 1ms")
    return duration


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = info.context["folder"] if info.context else Path()
    return folder / path.expanduser()


def _written(default: str) -> Any:
    """A default in the spelling of the file."""
    return Field(default=default)


def _as_list(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


Duration = Annotated[int, BeforeValidator(_duration)]
PositiveDuration = Annotated[Duration, AfterValidator(_not_zero)]
LocalPath = Annotated[Path, AfterValidator(_beside_the_file)]
Names = Annotated[list[str], BeforeValidator(_as_list)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        validate_default=True,
        hide_input_in_errors=True,
        coerce_numbers_to_str=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_section(cls, value: object) -> object:
        return {} if value is None else value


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
    lateness: Duration = _written("30s")


class Files(Section):
    time_column: str | None = None
    time_format: str | None = None
    timezone: ZoneInfo = ZoneInfo("UTC")
    label_column: str | None = None
    ignore_columns: Names = []


class Training(Section):
    strategy: Literal["loe-soft", "loe-hard", "refine", "blind"] = "loe-hard"
    contamination: float = Field(default=0.05, ge=0, lt=0.5)
    seed: int = Field(default=0, ge=0, lt=2**32)
    retrain_every: PositiveDuration | None = _written("1d")
    min_history: Duration = _written("1d")
    time_limit: PositiveDuration = _written("15m")
    device: str = Field(default="cpu", pattern=r"^(cpu|cuda(:\d+)?)$")

    @field_validator("retrain_every", mode="before")
    @classmethod
    def _never(cls, value: object) -> object:
        return None if value == "never" else value


class Budget(Section):
    """So many false alerts in so much time."""

    count: float
    per: Literal["hour", "day", "week", "month"]

    @model_validator(mode="before")
    @classmethod
    def _parse(cls, value: object) -> object:
        match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?/ ?(hour|day|week|month)", str(value))
        if not match or float(match[1]) == 0:
            raise ValueError("write a number above 0 per hour, day, week or month, such as 1/week")
        return {"count": match[1], "per": match[2]}

    @property
    def interval(self) -> float:
        """The mean time between false alerts."""
        return _BUDGET_UNITS[self.per] / self.count

    def __str__(self) -> str:
        return f"{self.count:g}/{self.per}"


class Alerts(Section):
    budget: Budget = _written("1/week")


class Webhook(Section):
    type: Literal["webhook"]
    url: SecretStr

    @field_validator("url")
    @classmethod
    def _http(cls, url: SecretStr) -> SecretStr:
        try:
            AnyHttpUrl(url.get_secret_value())
        except ValueError:
            raise ValueError("write a whole address that starts with http:// or https://") from None
        return url


class Config(Section):
    plant: str = Field(min_length=1, max_length=100)
    period: PositiveDuration
    state_dir: LocalPath = Path("state")
    max_age: Duration | None = None
    tags: dict[str, Tag] = {}
    source: Source | None = None
    files: Files = Files()
    training: Training = Training()
    alerts: Alerts = Field(default_factory=Alerts)
    channels: dict[str, Webhook] = {}

    @field_validator("tags", "channels", mode="before")
    @classmethod
    def _empty_mapping(cls, value: object) -> object:
        return {} if value is None else value

    @field_validator("tags", mode="before")
    @classmethod
    def _names_alone(cls, value: object) -> object:
        if isinstance(value, list) and all(isinstance(name, str | int) for name in value):
            return dict.fromkeys(value)
        return value

    @model_validator(mode="after")
    def _labels_are_not_tags(self) -> Self:
        for name in self.not_tags & self.tags.keys():
            raise ValueError(f'"{name}" is under tags, but files says that it is no tag')
        return self

    @property
    def not_tags(self) -> frozenset[str]:
        """Columns and message fields that are never taken as tags."""
        names = (self.files.time_column, self.files.label_column, *self.files.ignore_columns)
        return frozenset(name for name in names if name is not None)

    def age_limit(self, tag: str) -> int:
        """How long a reading of this tag is held."""
        own = self.tags[tag].max_age if tag in self.tags else None
        return next(age for age in (own, self.max_age, 5 * self.period) if age is not None)
