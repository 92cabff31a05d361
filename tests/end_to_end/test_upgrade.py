"""The real daemon, on the state that release 0.1.0 left in the middle of an alert."""

import json
import urllib.request
from dataclasses import replace
from pathlib import Path
from urllib.error import HTTPError

import numpy as np
import pytest
from click.testing import CliRunner

from ntlstream.cli.main import main
from ntlstream.records import Rows
from ntlstream.store import alerts, history, registry
from ntlstream.store.database import reading
from ntlstream.times import SECOND
from tests.receiver import wait_until
from tests.store.releases import Release, contents
from tools.broker import free_port
from tools.fast_clock import FastClock
from tools.faults.rig import LATENESS, Rig
from tools.fleet.group import Group

TOKEN = "the-token-of-this-test"


@pytest.fixture
def release(tmp_path):
    return Release("0.1.0", tmp_path / "old")


@pytest.fixture
def rig(release, tmp_path, kafka_bootstrap):
    http = {"listen": f"127.0.0.1:{free_port()}", "token": TOKEN}
    state_dir = str(release.as_state_folder().state_dir)
    with Rig(tmp_path / "new", kafka_bootstrap, state_dir=state_dir, http=http) as rig:
        publish_what_comes(rig, release)
        yield rig


def publish_what_comes(rig, release):
    """And a few later rows, which close those."""
    later = replace(release.coming[-3:], time=release.coming.time[-3:] + LATENESS + SECOND)
    rig.publish(Rows.concat([release.coming, later]))


def get(rig, path):
    url = f"http://{rig.settings['http']['listen']}{path}"
    try:
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {TOKEN}"})
        with urllib.request.urlopen(request) as answer:
            return answer.status, answer.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


def status(rig):
    done = CliRunner().invoke(main, ["status", "--json", "--config", str(rig.config_path)])
    return json.loads(done.stdout)


def assert_console_works(rig, release):
    for path in ("", "/models", "/scores", "/review", f"/alerts/{release.alert['id']}/explanation"):
        code, text = get(rig, f"/api/plants/tank{path}")
        assert (code, "damaged" in text) == (200, False), (path, text)
    assert get(rig, "/metrics")[0] == 200


def assert_carried_on(config, rig, release, before):
    """`before` holds the rows and scores that 0.1.0 had stored."""
    rows, scores = history.read_rows(config), history.read_scores(config)
    np.testing.assert_array_equal(rows.values[: len(before[0])], before[0].values)
    assert scores[: len(before[1])] == before[1]
    new = np.isin(rows.time, release.coming.time)
    np.testing.assert_array_equal(rows.values[new], release.coming.values)
    assert set(scores.filter(new)["status"].to_pylist()) == {"ok"}
    assert "no_model" not in scores["status"].to_pylist()

    told = [each for each in rig.notices if each["id"] == release.alert["id"]]
    assert (told[0]["state"], told[-1]["state"]) == ("firing", "resolved")
    assert alerts.find_alert(config, release.alert["id"]).state == "resolved"
    assert not {"stalled", "no_data", "damaged_state"} & {each["kind"] for each in rig.notices}
    with reading(config) as db:
        old, upgraded = registry.entries(db)
        assert (old.version, upgraded.cause) == (release.model, "upgrade")
        assert registry.active_version(db) == upgraded.version
    assert registry.active_tags(config) == release.coming.tags


def stored(config):
    return history.read_rows(config), history.read_scores(config)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_it_upgrades_before_it_reads_though_killed_meanwhile(release, rig):
    daemon = rig.serve()
    training = daemon.wait_for("training")
    daemon.kill()
    wait_until(lambda: has_ended(training["pid"]), "the training to end with its daemon")
    before = stored(rig.config)
    assert rig.checkpoint().positions == release.account["positions"]
    assert len(before[0]) == release.account["rows"][1]

    daemon = rig.serve()
    daemon.wait(rig.is_caught_up, "all that was published")
    assert_console_works(rig, release)
    daemon.stop()
    assert_carried_on(rig.config, rig, release, before)
    assert not daemon.logged("model passed over")


def test_while_the_upgrade_fails_input_waits_and_everyone_is_told_why(release, rig):
    before, (sealed,) = stored(rig.config), rig.config.state_dir.glob("archive/*")
    aside = sealed.rename(sealed.with_suffix(".aside"))
    daemon = rig.serve(clock=FastClock(10))
    (failed,) = daemon.wait(lambda: rig.heard("training_failed"), "the failure")
    assert (failed["severity"], sealed.name in failed["summary"]) == ("critical", True)
    (waiting,) = daemon.wait(lambda: rig.heard("falling_behind"), "the warning")
    assert "earlier release" in waiting["summary"]
    seen = status(rig)
    assert (seen["status"], seen["watching"]) == ("upgrading", False)
    assert [get(rig, path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
    assert rig.checkpoint().positions == release.account["positions"]

    aside.rename(sealed)
    assert_console_works(rig, release)
    daemon.wait(rig.is_caught_up, "all that was published")
    for kind in ("training_failed", "falling_behind"):
        daemon.wait(lambda kind=kind: rig.heard(kind, "resolved"), f"the end of {kind}")
    daemon.stop()
    assert_carried_on(rig.config, rig, release, before)


def test_a_group_s_worker_upgrades_what_it_takes_over(release, tmp_path, kafka_bootstrap):
    before = stored(release.config.model_copy(update={"state_dir": release.backup}))
    untouched = contents(release.backup)
    with Group(tmp_path, kafka_bootstrap, 2, 6) as group:
        (first, second), rig = group.workers, group.add("tank")
        assert first.command("tank", "restore", release.backup).exit_code == 0
        publish_what_comes(rig, release)
        first.start()
        first.daemon.wait(lambda: rig.heard("anomaly", "resolved"), "the alert's end")
        first.daemon.stop()
        second.start()
        second.daemon.wait_for("status")
        assert_carried_on(second.plants["tank"], rig, release, before)
        assert not second.daemon.logged("training")
    assert contents(release.backup) == untouched
