"""Unpacks what a release stored, and checks a state folder against that release's own account."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from ntlstream.config.load import load_config
from ntlstream.config.schema import Config
from ntlstream.records import Rows
from tools import formats


class Release:
    def __init__(self, name: str, folder: Path) -> None:
        with zipfile.ZipFile(formats.FOLDER / f"{name}.zip") as file:
            file.extractall(folder)
        self.settings, self.backup = folder / "plant.yaml", folder / "backup"
        self.config = load_config(self.settings)
        expected = json.loads((folder / "expected.json").read_text())
        self.account = expected["account"]
        time, tags, values = expected["coming"]
        self.coming = Rows(np.array(time), tuple(tags), np.array(values))
        self.next_scores = self.account.pop("next scores")
        self.next_alerts = self.account.pop("next alerts")
        self.model, self.alert = self.account["serving"], self.account["alerts"][0]

    def as_state_folder(self) -> Config:
        """The state folder as that release's daemon left it."""
        self.backup.rename(self.config.state_dir)
        (self.config.state_dir / "backup.json").unlink()
        return self.config

    def assert_whole(self, config: Config) -> None:
        assert all(self.account.values())
        found = formats.account(config)
        found["models"] = [each for each in found["models"] if each["cause"] != "upgrade"]
        assert_holds(found, self.account)


def assert_holds(found: Any, expected: Any, place: str = "") -> None:
    """A later release may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, f"{place}/{key}")
    elif isinstance(expected, list):
        for one, other in zip(found, expected, strict=True):
            assert_holds(one, other, place)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-4, abs=1e-4), place
    else:
        assert found == expected, place


def stored_format(folder: Path) -> int:
    """From the header, so only of a database that was closed."""
    return int.from_bytes((folder / "state.db").read_bytes()[60:64])


def contents(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
