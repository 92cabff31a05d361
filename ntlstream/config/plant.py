"""What the engineer knows of the plant: its tags, its areas, and when it runs."""

from math import tau
from typing import Literal

from pydantic import Field, FiniteFloat, field_validator

from ntlstream.config.fields import Duration, Section, written
from ntlstream.config.formula import Written


class TagSettings(Section):
    unit: str | None = None
    description: str | None = None
    limits: tuple[FiniteFloat | None, FiniteFloat | None] = (None, None)
    max_age: Duration | None = None
    area: str | None = Field(default=None, min_length=1, max_length=100)
    role: Literal["watched", "input"] = "watched"
    kind: Literal["analogue", "state", "totaliser", "angle"] | None = None

    @field_validator("limits")
    @classmethod
    def _rising(cls, limits: tuple[float | None, float | None]) -> object:
        low, high = limits
        if low is not None and high is not None and low > high:
            raise ValueError("write the low limit first, such as [0.5, 4.8]")
        return limits

    @property
    def has_limits(self) -> bool:
        return self.limits != (None, None)

    @property
    def turn(self) -> float:
        """A whole turn of an angle, in its unit."""
        return tau if self.unit == "rad" else 360.0


UNDESCRIBED = TagSettings()


class Running(Section):
    when: Written
    grace: Duration = written("10m")
    planned: Written | None = None  # a stop is meant if this holds as it begins


class Area(Section):
    running: Running | None = None
