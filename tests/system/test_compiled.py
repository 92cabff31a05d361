"""Whatever is wrong with numba's cache, a tiny module still imports and gives the right result."""

import importlib
import sys

import numba
import numpy as np
import pytest
from numba.core.event import install_recorder

LOOP = """
from ntlstream.system.compiled import Floats1, compiled
from other_file import FACTOR

@compiled
def scaled(values: Floats1) -> float:
    return values[0] * FACTOR
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Imports it as a new process would. Gives its result for 10, and whether it was compiled."""
    (tmp_path / "tiny_loop.py").write_text(LOOP)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def start(factor=2):
        (tmp_path / "other_file.py").write_text(f"FACTOR = {factor}")
        importlib.invalidate_caches()
        with install_recorder("numba:compile") as compiles:
            result = importlib.import_module("tiny_loop").scaled(np.array([10.0]))
        del sys.modules["tiny_loop"], sys.modules["other_file"]
        return result, bool(compiles.buffer)

    return start


def test_the_cache_is_used_until_a_constant_changes_in_another_file(start):
    assert [start(), start(), start(factor=3)] == [(20, True), (20, False), (30, True)]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_file_that_a_power_cut_left_short_is_written_anew(start, tmp_path, suffix):
    start()
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:40])
    assert [start(), start()] == [(20, True), (20, False)]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_it_does_without_a_file_that_it_can_neither_read_nor_write(start, tmp_path, suffix):
    start()
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.unlink()
    file.mkdir()
    assert start() == (20, True)


def test_it_needs_no_folder_for_a_cache(start, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in ("cache", "__pycache__"):
        (tmp_path / name).touch()
    assert [start(), start()] == [(20, True)] * 2
