"""The settings of one plant."""

import re
from pathlib import Path
from typing import Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import (
    Field,
    FiniteFloat,
    field_validator,
    model_validator,
)

from ntlstream.config.channels import Channels, check_kafka_channels
from ntlstream.config.fields import Duration, LocalPath, PositiveDuration, Section, written
from ntlstream.config.formula import Formula, Written
from ntlstream.config.health import HealthSettings
from ntlstream.config.http import HttpSettings
from ntlstream.config.inputs import TERMS, FileSettings, SourceSettings, Terms
from ntlstream.config.plant import UNDESCRIBED, Area, Running, TagSettings
from ntlstream.config.routes import Routes, check_routes
from ntlstream.times import DAY, HOUR, MINUTE, MONTH, WEEK

MemberName = Literal["lnt", "ntl-windows", "ntl-rows", "ocgtl", "mocc", "gtl"]

_BUDGET_UNITS = {"hour": HOUR, "day": DAY, "week": WEEK, "month": MONTH}


class Training(Section):
    strategy: Literal["loe-soft", "loe-hard", "refine", "blind"] = "loe-soft"
    contamination: float = Field(default=0.05, ge=0, lt=0.5)
    members: list[MemberName] = ["lnt", "ntl-windows", "ntl-rows", "ocgtl", "mocc"]
    seed: int = Field(default=0, ge=0, lt=2**32)
    retrain_every: PositiveDuration | None = written("1d")
    min_history: Duration = written("1d")
    window: PositiveDuration | None = None
    time_limit: PositiveDuration = written("15m")
    device: str = Field(default="cpu", pattern=r"^(cpu|cuda(:\d+)?)$")

    @field_validator("members")
    @classmethod
    def _lnt_first(cls, members: list[MemberName]) -> list[MemberName]:
        if "lnt" not in members:
            raise ValueError("keep lnt in the list: its DDCL is part of every score")
        return sorted(set(members), key=get_args(MemberName).index)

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
    budget: Budget = written("1/week")
    settle_after: PositiveDuration | None = None


class Config(Section):
    plant: str = Field(min_length=1, max_length=100)
    period: PositiveDuration
    timezone: ZoneInfo | None = None
    state_dir: LocalPath = Path("state")
    retention: PositiveDuration | None = written("400d")
    max_age: Duration | None = None
    report_by_exception: bool | None = None
    tags: dict[str, TagSettings] = {}
    other_tags: Literal["watch", "ignore"] = "watch"
    calculated: dict[str, Written] = {}
    running: Running | None = None
    areas: dict[str, Area] = {}
    rename: dict[str, str] = {}
    states: dict[str, FiniteFloat | None] = {}
    source: SourceSettings | None = None
    files: FileSettings = FileSettings()
    training: Training = Training()
    alerts: Alerts = Field(default_factory=Alerts)
    channels: Channels = {}
    routes: Routes = []
    health: HealthSettings = Field(default_factory=HealthSettings)
    http: HttpSettings = HttpSettings()

    @field_validator("tags", "calculated", "areas", "rename", "states", "channels", mode="before")
    @classmethod
    def _empty_mapping(cls, value: object) -> object:
        return {} if value is None else value

    @field_validator("retention", mode="before")
    @classmethod
    def _forever(cls, value: object) -> object:
        return None if value == "forever" else value

    @field_validator("tags", mode="before")
    @classmethod
    def _names_alone(cls, value: object) -> object:
        if isinstance(value, list) and all(isinstance(name, str | int) for name in value):
            return dict.fromkeys(value)
        return value

    @model_validator(mode="before")
    @classmethod
    def _a_bare_name_chooses(cls, value: object) -> object:
        """A tag with nothing under it is only there to say which tags are watched."""
        if not isinstance(value, dict) or not (tags := value.get("tags")):
            return value
        bare = not isinstance(tags, dict) or not all(tags.values())
        return {"other_tags": "ignore" if bare else "watch"} | value

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        for name in self.areas.keys() - {each.area for each in self.tags.values()}:
            raise ValueError(f'areas: no tag is in "{name}"; give its tags area: {name}')
        if self.other_tags == "ignore" and not self.tags:
            raise ValueError("other_tags is ignore, so list the ones to watch under tags")
        later = set(self.calculated)
        for name, formula in self.calculated.items():
            for tag in later.intersection(formula.tags):
                raise ValueError(f'calculated.{name}: "{tag}" must be calculated above it')
            later.remove(name)
        for name in self.not_tags.intersection([*self.calculated, *self._read_by_formulas]):
            raise ValueError(f'"{name}" is in a formula, but files says that it is no tag')
        return self

    @model_validator(mode="after")
    def _labels_are_not_tags(self) -> Self:
        for name in self.not_tags & self.tags.keys():
            raise ValueError(f'"{name}" is under tags, but files says that it is no tag')
        return self

    @model_validator(mode="after")
    def _channels_fit(self) -> Self:
        check_routes(self.routes, self.channels)
        check_kafka_channels(self.channels, self.source.kafka if self.source else None)
        return self

    @property
    def zone(self) -> ZoneInfo:
        """That of the plant's clocks, in which people read and type times."""
        return self.timezone or self.files.timezone

    @property
    def not_tags(self) -> frozenset[str]:
        """Columns and message fields that are never taken as tags."""
        names = (self.files.time_column, self.files.label_column, *self.files.ignore_columns)
        return frozenset(name for name in names if name is not None)

    def tag(self, name: str) -> TagSettings:
        return self.tags.get(name, UNDESCRIBED)

    @property
    def named_tags(self) -> tuple[str, ...]:
        """The tags that the settings expect from the source."""
        named = dict.fromkeys([*self.tags, *self._read_by_formulas])
        return tuple(tag for tag in named if tag not in self.calculated)

    @property
    def chosen_tags(self) -> tuple[str, ...]:
        """The only tags that are read from the source. Empty if all are."""
        return self.named_tags if self.other_tags == "ignore" else ()

    @property
    def runs(self) -> dict[str, Running]:
        """When each area runs. The whole plant's name is empty."""
        each = {"": self.running} | {name: area.running for name, area in self.areas.items()}
        return {name: running for name, running in each.items() if running}

    @property
    def formulas(self) -> dict[str, Formula]:
        """Each by its place in the settings."""
        found = {f"calculated.{name}": formula for name, formula in self.calculated.items()}
        for area, run in self.runs.items():
            place = f"areas.{area}.running" if area else "running"
            found[f"{place}.when"] = run.when
            found |= {f"{place}.planned": run.planned} if run.planned else {}
        return found

    @property
    def _read_by_formulas(self) -> list[str]:
        return [tag for formula in self.formulas.values() for tag in formula.tags]

    def trained_with(self, **settings: object) -> Self:
        return self.model_copy(update={"training": self.training.model_copy(update=settings)})

    @property
    def training_window(self) -> int:
        """How far back training on stored history looks."""
        return self.training.window or max(30 * DAY, 9_000 * self.period)

    @property
    def settle_after(self) -> int:
        """How long an anomaly stands before its tags are taken to be at a new level."""
        rows_enough = max(min(1000 * self.period, 3 * DAY), 128 * self.period)
        return self.alerts.settle_after or max(DAY, rows_enough)

    @property
    def by_exception(self) -> bool:
        """Whether a tag's silence means that it is unchanged. By default the source decides."""
        if self.report_by_exception is not None:
            return self.report_by_exception
        return self.source is not None and self.source.by_exception

    @property
    def terms(self) -> Terms:
        return TERMS[self.source.type] if self.source else Terms("the source", "the source")

    def age_limit(self, tag: str) -> int:
        """How long a reading of this tag is held."""
        own = self.tag(tag).max_age
        usual = max(5 * self.period, 10 * MINUTE if self.by_exception else 0)
        return next(age for age in (own, self.max_age, usual) if age is not None)
