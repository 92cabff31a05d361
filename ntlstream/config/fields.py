"""What the sections of the settings are made of. Durations are microseconds once read."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from ntlstream.times import DAY, MILLISECOND, parse_duration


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
    if "\0" in str(path):
        raise ValueError("holds a null character; put a path with a backslash in single quotes")
    try:
        return folder / path.expanduser()
    except RuntimeError:
        raise ValueError("names a user with no home folder here; write the whole path") from None


def written(default: str) -> Any:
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
