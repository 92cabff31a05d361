import json
import shutil
import threading

import numpy as np
import pytest
from click.testing import CliRunner

from ntlstream.cli.main import main
from ntlstream.errors import UserError
from ntlstream.store import archive, backup, history, journal, locks, migrations, registry, state
from ntlstream.store.alerts import list_alerts
from ntlstream.store.database import reading, writing
from ntlstream.times import HOUR
from tests.stored import START, activate, commit, firing, made_up_step


@pytest.fixture
def run(config_path):
    def run(*arguments, status=0):
        done = CliRunner().invoke(main, [*map(str, arguments), "--config", str(config_path)])
        assert done.exit_code == status, done.output
        assert not isinstance(done.exception, Exception), "a traceback"
        return done.output

    return run


@pytest.fixture
def saved(intake, run, tmp_path):
    """A backup of a sealed file, unsealed rows, an alert and what a payload format remembers."""
    commit(intake, made_up_step(hours(0, 1000), notices=[firing()]), position=7)
    assert archive.seal_next(intake)
    (intake.state_dir / "avro").mkdir()
    (intake.state_dir / "avro" / "1.json").write_text("a schema")
    (intake.state_dir / "http.token").write_text("a secret")
    run("backup", "--out", tmp_path / "saved")
    return tmp_path / "saved"


def hours(first, end):
    return START + HOUR * np.arange(first, end)


def holds(config, end):
    rows, expected = history.read_rows(config), made_up_step(hours(0, end)).rows
    return np.array_equal(rows.time, expected.time) and np.array_equal(rows.values, expected.values)


def position(config):
    with reading(config) as db:
        return state.last_checkpoint(db).positions["p"]


def test_a_lost_state_folder_comes_back_whole(intake, run, saved, small_bundle):
    activate(intake, small_bundle)
    journal.acknowledge(intake, firing(), "day shift", "")
    run("backup", "--out", later := saved.with_name("later"))
    shutil.rmtree(intake.state_dir)
    run("restore", later)
    assert holds(intake, 1000)
    assert (position(intake), list_alerts(intake)) == (7, [firing()])
    assert registry.active_bundle(intake).version == small_bundle.version
    assert "acknowledged by day shift" in run("status")
    assert (intake.state_dir / "avro" / "1.json").read_text() == "a schema"
    assert not list(later.rglob("*token*"))


def test_what_a_restore_replaces_is_set_aside_even_if_damaged(intake, run, saved):
    (intake.state_dir / "state.db").write_bytes(b"x" * 5000)
    said = run("restore", saved)
    (aside,) = intake.state_dir.glob("replaced-*")
    assert aside.name in said
    assert (aside / "state.db").read_bytes() == b"x" * 5000
    assert holds(intake, 1000)


def test_a_backup_beside_commits_and_seals_is_the_state_at_one_commit(intake, tmp_path):
    def daemon():
        with writing(intake):
            for end in range(200, 6001, 200):
                commit(intake, made_up_step(hours(end - 200, end)), position=end)
                archive.seal_next(intake)
                wrote.set()
                turn.acquire(timeout=60)

    wrote, turn, copies = threading.Event(), threading.Semaphore(0), []
    (writer := threading.Thread(target=daemon)).start()
    wrote.wait()
    for number in range(10):
        turn.release(3)
        backup.write(intake, copy := tmp_path / f"copy-{number}", copies[-1] if copies else None)
        copies.append(copy)
    writer.join()
    ends = set()
    for copy in copies:
        config = intake.model_copy(update={"state_dir": copy.with_suffix(".state")})
        config.state_dir.mkdir()
        backup.restore(config, copy)
        ends.add(position(config))
        assert holds(config, position(config))
    assert len(ends) > 1


def test_a_copy_of_borrowed_history_outlives_its_origin(intake, saved, tmp_path):
    borrower = intake.model_copy(update={"state_dir": tmp_path / "borrower"})
    borrower.state_dir.mkdir()
    backup.restore(borrower, saved, link_archive=True)
    backup.write(borrower, tmp_path / "next", saved)
    backup.set_origin(borrower, tmp_path / "next")
    (sealed,) = (tmp_path / "next" / "archive").iterdir()
    assert sealed.stat().st_nlink == 2
    shutil.rmtree(saved)
    assert holds(borrower, 1000)


def test_borrowed_history_that_is_out_of_reach_is_not_left_out(intake, saved, tmp_path):
    backup.restore(intake, saved, link_archive=True)
    shutil.rmtree(saved)
    with pytest.raises(UserError, match="shared copy"):
        backup.write(intake, tmp_path / "next")
    assert not (tmp_path / "next").exists()
    next(intake.state_dir.glob("archive/*")).with_suffix(".lost").touch()
    assert any(name.endswith(".lost") for name in backup.write(intake, tmp_path / "next").files)


def edit(saved, **changes):
    manifest = saved / backup.MANIFEST
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))


def stray(saved):
    files = json.loads((saved / backup.MANIFEST).read_text())["files"]
    edit(saved, files=files | {"archive/../../stray": files["state.db"]})


SPOILED = {
    "is missing or damaged": lambda saved: next(saved.glob("archive/*")).write_bytes(b"PAR1"),
    "state.db: is missing": lambda saved: (saved / "state.db").unlink(),
    "newer ntlstream": lambda saved: edit(saved, format=migrations.latest_format() + 1),
    'is of plant "outfall"': lambda saved: edit(saved, plant="outfall"),
    "backup.json: is damaged": stray,
    "is not a folder that": shutil.rmtree,
}


@pytest.mark.parametrize("message", SPOILED)
def test_a_spoiled_backup_is_refused_and_changes_nothing(intake, run, saved, message):
    commit(intake, made_up_step(hours(1000, 1010)))
    SPOILED[message](saved)
    assert message in run("restore", saved, status=1)
    assert holds(intake, 1010)


def test_neither_command_overwrites_anything(intake, run, saved):
    assert "exists already" in run("backup", "--out", saved, status=1)
    assert "inside the state" in run("backup", "--out", intake.state_dir / "b", status=1)
    with locks.sole_daemon(intake):
        assert "Stop it first" in run("restore", saved, status=1)
    shutil.rmtree(intake.state_dir)
    assert "holds no state" in run("backup", "--out", saved.with_name("empty"), status=1)
