"""Each command, on a state folder whose model is of release 0.1.0."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from ntlstream.cli.main import main
from ntlstream.cli.train import train_and_submit
from ntlstream.cli.train_request import Request
from ntlstream.times import DAY, SECOND
from tests.store.releases import Release


@pytest.fixture
def release(tmp_path):
    release = Release("0.1.0", tmp_path / "old")
    release.as_state_folder()
    return release


def said(release, *arguments, status=0, typed=None):
    arguments = [*map(str, arguments), "--config", str(release.settings)]
    done = CliRunner().invoke(main, arguments, typed, catch_exceptions=False)
    assert done.exit_code == status, done.output
    assert "damaged" not in done.output
    return done.output


def models(release):
    listed = said(release, "models", "list", "--json").splitlines()
    found = [each for each in map(json.loads, listed) if "version" in each]
    return [(each["state"], each["cause"], each["outdated"]) for each in found]


def recording(release, path, count=None):
    rows = release.coming
    values = rows.values if count is None else np.resize(rows.values, (count, len(rows.tags)))
    start = (rows.time[0] - 7 * DAY) // SECOND  # before the open alert
    table = np.column_stack([start + np.arange(len(values)), values])
    np.savetxt(path, table, "%.12g", ",", header=",".join(("time", *rows.tags)), comments="")
    return path


def test_commands_that_need_no_score_work_before_the_upgrade(release, tmp_path):
    assert "From an earlier release" in said(release, "models", "list")
    shown = said(release, "models", "show")
    assert "4 tags, trained on 1,400 rows" in shown
    assert "trains it anew" in shown
    assert "LIT101" in said(release, "explain", release.alert["id"])
    assert "ntlstream train" in said(release, "models", "promote", release.model, status=1)
    said(release, "backup", "--out", tmp_path / "saved")
    said(release, "restore", tmp_path / "saved")
    assert models(release) == [("active", "", True)]


def test_a_backtest_upgrades_once_and_the_old_model_stays_listed(release, tmp_path):
    arguments = "backtest", recording(release, tmp_path / "a.csv"), "--out", tmp_path / "out"
    assert "trained anew" in said(release, *arguments)
    assert (tmp_path / "out" / "report.html").exists()
    assert "trained anew" not in said(release, *arguments)
    train_and_submit(
        release.config, Request(), "upgrade"
    )  # as a daemon's would, that began meanwhile

    for going_back in (["rollback"], ["promote", release.model]):
        assert "earlier release" in said(release, "models", *going_back, status=1)
    assert "earlier release" in said(release, "models", "show", release.model)
    assert "LIT101" in said(release, "explain", release.alert["id"])
    assert models(release) == [("retired", "", True), ("active", "upgrade", False)]
    release.assert_whole(release.config)


def test_a_review_upgrades_and_goes_on_where_it_was(release):
    assert "Window 1 of 1" in said(release, "review", typed="q\n")
    assert models(release)[-1] == ("active", "upgrade", False)


@pytest.mark.parametrize("with_file", [False, True])
def test_train_replaces_it_with_no_gate(release, tmp_path, with_file):
    files = [recording(release, tmp_path / "a.csv", 440)] * with_file
    output = said(release, "train", *files)
    assert f"Now active. It replaces {release.model}" in output
    assert ("trained on 440 rows" in output) == with_file
    assert models(release) == [("retired", "", True), ("active", "command", False)]
