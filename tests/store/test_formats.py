"""What each release stored must open today. `python -m tools.formats` writes the files."""

import hashlib
import json
from importlib.metadata import version

import click
import pytest
from click.testing import CliRunner

from ntlstream.cli import plant_state
from ntlstream.cli.main import main
from ntlstream.config.fleet import GroupSettings
from ntlstream.errors import UserError
from ntlstream.monitor import Monitor
from ntlstream.records import Rows, Status
from ntlstream.sources.payloads import cache
from ntlstream.store import backup, locks, migrations, registry, shared
from tests.store.releases import Release, assert_holds, contents, stored_format
from tools import formats

RELEASES = sorted({version("ntlstream"), *(path.stem for path in formats.FOLDER.glob("*.zip"))})
CHECKSUMS = {"0.1.0": "941be42e29448243aa359628193210862d06e22ee8d7385a986db93778ed46e6"}


@pytest.fixture(params=RELEASES)
def release(request, tmp_path):
    return Release(request.param, tmp_path / "old")


@pytest.fixture
def group(release, tmp_path):
    """A group whose only copy of the plant was written by that release."""
    group = GroupSettings(bootstrap_servers=["127.0.0.1:1"], shared_dir=tmp_path / "shared")
    folder = shared.Copies(group, release.config.plant).folder
    folder.mkdir(parents=True)
    release.backup = release.backup.rename(folder / "00000001-0123456789ab")
    shared.Partitions(group).claim(release.config.plant)
    return group


def run(release, *arguments):
    done = CliRunner().invoke(main, [*map(str, arguments), "--config", str(release.settings)])
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.parametrize("name", CHECKSUMS)
def test_a_released_file_has_not_changed(name):
    written = (formats.FOLDER / f"{name}.zip").read_bytes()
    assert hashlib.sha256(written).hexdigest() == CHECKSUMS[name]


def test_the_tool_does_not_overwrite_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "FOLDER", tmp_path)
    (path := tmp_path / f"{version('ntlstream')}.zip").write_text("released")
    with pytest.raises(SystemExit, match="exists already"):
        formats.main()
    assert path.read_text() == "released"


def test_a_release_s_backup_is_restored_whole_and_not_altered(release):
    before = contents(release.backup)
    run(release, "restore", release.backup)
    release.assert_whole(release.config)
    assert stored_format(release.config.state_dir) == migrations.latest_format()
    assert contents(release.backup) == before


def test_a_release_s_state_folder_is_migrated_in_place_by_a_reading_command(release):
    config = release.as_state_folder()
    listed = run(release, "alerts", "--json").splitlines()
    assert_holds([json.loads(line) for line in listed], release.account["alerts"])
    assert stored_format(config.state_dir) == migrations.latest_format()
    release.assert_whole(config)


def test_a_release_s_open_alert_carries_on_and_every_row_is_scored(release):
    config = release.as_state_folder()
    outdated = registry.is_outdated(config, release.model)
    step = formats.resume(config, release.coming)
    release.assert_whole(config)
    assert set(step.scores.status) == {Status.OK}
    assert [[each.id, each.state] for each in step.alerts] == [
        each[:2] for each in release.next_alerts
    ]
    assert {each.severity for each in step.notices} == {release.alert["severity"]}
    assert step.notices[0].revision == release.alert["revision"] + 1
    if not outdated:
        assert_holds(step.scores.score[::5].tolist(), release.next_scores)


def test_what_the_tool_writes_today_opens_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "FOLDER", tmp_path)
    formats.main()
    today = Release(version("ntlstream"), tmp_path / "new")
    today.assert_whole(config := today.as_state_folder())
    assert_holds(formats.resume(config, today.coming).scores.score[::5].tolist(), today.next_scores)


def test_a_release_s_backup_is_not_altered_by_being_read_as_a_state_folder(release):
    before = contents(release.backup)
    config = release.config.model_copy(update={"state_dir": release.backup})
    release.assert_whole(config)
    assert set(formats.resume(config, release.coming).scores.status) == {Status.OK}
    assert contents(release.backup) == before


def test_a_release_s_shared_copy_is_read_whole_away_from_the_owner(release, group):
    before = contents(group.shared_dir)
    with click.Context(main):
        release.assert_whole(plant_state.from_shared_copy(release.config, group, None))
    assert contents(group.shared_dir) == before


def test_a_release_s_shared_copy_is_taken_over_and_copied_on(release, group, tmp_path):
    config, before = release.config, contents(release.backup)
    copies = shared.Copies(group, config.plant)
    with locks.sole_daemon(config):
        backup.restore(config, release.backup, link_archive=True)
        release.assert_whole(config)
        newer = copies.folder / copies.take(config, release.backup.name)
    assert contents(release.backup) == before
    assert backup.read(newer).format == stored_format(newer) == migrations.latest_format()

    next_owner = config.model_copy(update={"state_dir": tmp_path / "next"})
    with locks.sole_daemon(next_owner):
        backup.restore(next_owner, newer, link_archive=True)
        release.assert_whole(next_owner)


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
