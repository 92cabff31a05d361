"""The rules that say which channel gets which alert, and the matching that silences share."""

import difflib
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, model_validator

from ntlstream.config.fields import Duration, Names, PositiveDuration, Section, written
from ntlstream.records import KINDS, Alert, Severity

_OneOrMany = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


def matches(name: str, pattern: str) -> bool:
    """Only `*` and `?` are special, since tags' names hold brackets."""
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def is_kind(alert: Alert, kind: str) -> bool:
    return kind == alert.kind or (kind == "health" and alert.is_health)


def known_kind(kind: str) -> str:
    if kind not in (*KINDS, "health"):
        raise ValueError(f"choose from health, {', '.join(KINDS)}")
    return kind


class Route(Section):
    """It matches an alert that meets each condition given, by any of that condition's values."""

    to: Names
    plant: Annotated[list[str], _OneOrMany] = []
    kind: Annotated[list[Annotated[str, AfterValidator(known_kind)]], _OneOrMany] = []
    severity: Annotated[list[Severity], _OneOrMany] = []
    tag: Annotated[list[str], _OneOrMany] = []
    area: Annotated[list[str], _OneOrMany] = []
    after: Duration = written("0s")
    remind_every: PositiveDuration | None = None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: object) -> object:
        """A key is never quoted: a secret pasted in the wrong place reads as one."""
        known = list(cls.model_fields)
        for key in value if isinstance(value, dict) else ():
            if key not in known:
                close = difflib.get_close_matches(str(key), known, n=1)
                hint = f"did you mean {close[0]}" if close else f"choose from {', '.join(known)}"
                raise ValueError(f"one of its keys is not a setting ({hint})")
        return value

    def matches(self, alert: Alert) -> bool:
        areas = [area for _, area in alert.causes if area]
        return (
            (not self.plant or any(matches(alert.plant, each) for each in self.plant))
            and (not self.kind or any(is_kind(alert, each) for each in self.kind))
            and (not self.severity or alert.severity in self.severity)
            and (not self.tag or any(matches(t, each) for t in alert.tags for each in self.tag))
            and (not self.area or any(matches(a, each) for a in areas for each in self.area))
        )


Routes = Annotated[list[Route], BeforeValidator(lambda value: [] if value is None else value)]


def check_routes(routes: list[Route], channels: Collection[str]) -> None:
    for number, route in enumerate(routes):
        for name in sorted(set(route.to) - set(channels)):
            raise ValueError(f'routes.{number}.to: "{name}" is not under channels; add it there')
