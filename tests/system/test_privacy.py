"""What the commands write is their user's alone, and so becomes what an older release left."""

import os
import subprocess
import sys

import pytest

from ntlstream.errors import UserError
from ntlstream.store import database, locks
from ntlstream.system.privacy import close_folder
from tests.store.releases import Release
from tests.stored import commit, made_up_step


def mode(path):
    return path.stat().st_mode & 0o7777


def open_up(folder):
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)


def within_reach(path):
    """What another user could get at, from this path down."""
    if not mode(path) & 0o077:
        return []
    return [path, *(found for each in path.glob("*") for found in within_reach(each))]


def test_commands_write_nothing_that_others_may_read_whatever_the_umask(intake, tmp_path):
    commit(intake, made_up_step())
    before = set(tmp_path.rglob("*"))
    (tmp_path / "other.yaml").write_text("plant: intake\nperiod: 1s\nstate_dir: new/state\n")
    for command in (
        "backup --out new/backup",
        "export --out new/rows.parquet",
        "restore new/backup --config other.yaml",
    ):
        arguments = [sys.executable, "-m", "ntlstream", *command.split()]
        subprocess.run(arguments, cwd=tmp_path, umask=0, check=True)
    made = set(tmp_path.rglob("*")) - before - {tmp_path / "other.yaml"}
    assert {"backup.json", "rows.parquet", "state.db", "serve.lock"} <= {p.name for p in made}
    assert [path for path in made if mode(path) & 0o077] == []


@pytest.mark.parametrize("use", [database.reading, locks.sole_daemon])
def test_the_state_of_release_0_1_0_is_closed_at_its_first_use(tmp_path, use):
    release = Release("0.1.0", tmp_path)
    config = release.as_state_folder()
    open_up(config.state_dir)
    with use(config):
        assert within_reach(config.state_dir) == []
    release.assert_whole(config)


def test_a_folder_with_other_peoples_files_stays_open_and_only_ours_are_closed(tmp_path):
    for name in ("notes.txt", "state.db", "copies/intake/1/state.db", "plants/gone/state.db"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    open_up(tmp_path)
    (tmp_path / "models").symlink_to("notes.txt")
    close_folder(tmp_path)
    assert set(within_reach(tmp_path)) == {tmp_path, tmp_path / "notes.txt", tmp_path / "models"}


def test_a_folder_for_everybody_keeps_its_mode_even_when_empty(tmp_path):
    tmp_path.chmod(0o1777)
    close_folder(tmp_path)
    assert mode(tmp_path) == 0o1777


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_root_may_not_train_a_model_that_the_daemon_could_not_read(intake):
    commit(intake)
    database.check_writable(intake)
    os.chown(intake.state_dir / "state.db", 10001, 10001)
    with pytest.raises(UserError, match="belongs to user 10001"):
        database.check_writable(intake)
