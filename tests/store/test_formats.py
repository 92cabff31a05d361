"""What each release stored must open today. `python -m tools.formats` writes the files."""

import json
import zipfile
from importlib.metadata import version

import numpy as np
import pytest

from ntlstream.config.load import load_config
from ntlstream.errors import UserError
from ntlstream.monitor import Monitor
from ntlstream.records import Rows
from ntlstream.sources.payloads import cache
from ntlstream.store import backup
from tools.formats import FOLDER, account

RELEASES = sorted({version("ntlstream"), *(path.stem for path in FOLDER.glob("*.zip"))})


@pytest.fixture(params=RELEASES)
def restored(request, tmp_path):
    with zipfile.ZipFile(FOLDER / f"{request.param}.zip") as file:
        file.extractall(tmp_path / "old")
    config = load_config(tmp_path / "old" / "plant.yaml")
    config.state_dir.mkdir()
    backup.restore(config, tmp_path / "old" / "backup")
    return config


def assert_holds(found, expected, place=""):
    """A later release may say more."""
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


def test_a_release_s_state_is_read_whole_and_carried_on_from(restored):
    expected = json.loads((restored.state_dir.parent / "expected.json").read_text())
    assert all(expected["account"].values())
    time, tags, values = expected["coming"]
    found = account(restored, Rows(np.array(time), tuple(tags), np.array(values)))
    assert_holds(found, expected["account"])


def test_a_newer_snapshot_or_remembered_schema_is_refused(intake, tmp_path, monkeypatch):
    monitor = Monitor(intake, None)
    snapshot = monitor.snapshot()
    with pytest.raises(UserError, match="later release"):
        monitor.restore(bytes([snapshot[0] + 1]) + snapshot[1:], Rows.empty())
    with monkeypatch.context() as later:
        later.setattr(cache, "FORMAT", cache.FORMAT + 1)
        cache.DiskCache(tmp_path, False).save("7", b"schema")
    with pytest.raises(UserError, match="newer ntlstream"):
        cache.DiskCache(tmp_path, False).load("7")
