"""Proposed settings: what the data suggest, overridden by the user's answers to --set."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ntlstream.config.load import config_from
from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND

Settings = dict[str, Any]

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": MILLISECOND}


class Draft:
    def __init__(self, answers: Sequence[str], folder: Path) -> None:
        """Each answer looks like `files.timezone=Europe/Berlin`."""
        self.answers: Settings = {}
        self.suggested: Settings = {"plant": "plant", "period": "1s"}
        self._folder = folder
        for answer in answers:
            name, equals, value = answer.partition("=")
            if not equals:
                raise UserError("--set takes NAME=VALUE, such as --set files.timezone=UTC.")
            path = name.split(".", 1 if name.startswith(("states.", "rename.")) else 6)
            if path == ["source", "payload"]:
                path.append("format")
            nested: Any = {"null": None, "true": True, "false": False}.get(value, value)
            for key in reversed(path):
                nested = {key: nested}
            self.answers = merged(self.answers, nested)

    def suggest(self, settings: Settings) -> None:
        self.suggested = merged(self.suggested, settings)

    def settings(self, trial: Settings | None = None) -> Settings:
        return merged(merged(self.suggested, trial or {}), self.answers)

    def config(self, trial: Settings | None = None) -> Config:
        return config_from(self.settings(trial), "--set", self._folder)


def merged(under: Settings, over: Settings) -> Settings:
    both = under | over
    for key in under.keys() & over.keys():
        if isinstance(under[key], dict) and isinstance(over[key], dict):
            both[key] = merged(under[key], over[key])
    return both


def written(duration: int) -> str:
    """The duration as plant.yaml spells it, in the largest unit that needs no rounding."""
    unit = next((unit for unit, size in _UNITS.items() if duration % size == 0), "ms")
    return f"{duration // _UNITS[unit]}{unit}"
