import json

import pytest

from ntlstream.store.tokens import Tokens
from tests.commands import commands
from tests.stored import commit, made_up_step


@pytest.fixture
def run(config_path):
    return commands(config_path)


def test_a_token_is_shown_once_and_kept_only_as_a_hash(run, intake):
    token = run("tokens", "add", "Ann  Lee").strip()
    run("tokens", "add", "wall", "--read-only")
    assert Tokens.within(intake.state_dir).holder_of(token).name == "Ann Lee"
    for path in (intake.state_dir / "tokens").iterdir():
        assert token[4:] not in path.name + path.read_text()
        assert path.stat().st_mode & 0o077 == 0
    run("tokens", "revoke", "ann lee")
    ann, wall = run("tokens", "list").splitlines()
    assert (ann.split()[2:4], wall.split()[1:3]) == (["operator", "revoked"], ["read-only", "made"])


def test_a_restored_backup_neither_holds_tokens_nor_revives_one(run, intake, tmp_path):
    commit(intake, made_up_step([1]))
    token = run("tokens", "add", "ann").strip()
    run("backup", "--out", tmp_path / "backup")
    run("tokens", "revoke", "ann")
    run("restore", tmp_path / "backup")
    assert not list((tmp_path / "backup").rglob("tokens"))
    assert Tokens.within(intake.state_dir).holder_of(token).revoked_at


@pytest.mark.parametrize(
    ("fleet", "folder"),
    [
        ("state_dir: all", "all"),
        ("group: {bootstrap_servers: ['127.0.0.1:1'], shared_dir: .}", "."),
    ],
)
def test_a_fleet_has_one_set_whichever_path_is_given(run, tmp_path, fleet, folder):
    (tmp_path / "fleet.yaml").write_text(fleet)
    token = run("tokens", "add", "ann").strip()
    assert json.loads(commands(tmp_path)("tokens", "list", "--json"))["name"] == "ann"
    assert Tokens.within(tmp_path / folder).holder_of(token)


@pytest.mark.parametrize(
    ("command", "name", "says"),
    [
        ("add", "ANN", "has a token already"),
        ("add", " ", "1 to 40"),
        ("add", "shared token (ann)", "no brackets"),
        ("add", "a\N{RIGHT-TO-LEFT OVERRIDE}b", "1 to 40"),
        ("revoke", "bob", "no token in force"),
    ],
)
def test_a_mistake_is_explained(run, command, name, says):
    run("tokens", "add", "ann")
    assert says in run("tokens", command, name, status=1)
    assert len(run("tokens", "list").splitlines()) == 1
