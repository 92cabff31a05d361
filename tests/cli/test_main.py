import json
import subprocess
import sys
from importlib.metadata import version

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from ntlstream.cli.main import main
from ntlstream.records import Rejection
from ntlstream.times import MINUTE, SECOND
from tests.stored import START, commit, firing, made_up_step, resolved


@pytest.fixture
def run(config_path, monkeypatch):
    monkeypatch.chdir(config_path.parent)
    return lambda *arguments: CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_help_imports_nothing_heavy():
    script = """
import sys
from ntlstream.cli.main import main
for command in [[], *([name] for name in main.commands)]:
    main([*command, "--help"], standalone_mode=False)
print(sorted({"torch", "river", "kafka", "pyarrow", "scipy", "aiohttp"} & sys.modules.keys()))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.endswith("\n[]\n"), done.stderr


def test_the_package_runs_as_a_module_and_knows_its_version():
    said = subprocess.check_output([sys.executable, "-m", "ntlstream", "--version"], text=True)
    assert said == f"ntlstream, version {version('ntlstream')}\n"


def test_alerts_are_listed_for_people_and_for_programs(run, intake):
    closed = resolved(firing("aaa"))
    still_open = firing("bbb", tag="\x1b[2J[red]\nx", at=START + MINUTE)
    assert run("alerts", "--json").stdout == ""
    commit(intake, made_up_step(notices=[closed, still_open]))

    lines = run("alerts", "--json").stdout.splitlines()
    untouched = {"acknowledgements": [], "notes": []}
    untouched |= dict.fromkeys(("verdict", "cause", "work_order"))
    listed = [alert.to_json() | untouched for alert in (closed, still_open)]
    assert [json.loads(line) for line in lines] == listed
    _, first, second = run("alerts").stdout.splitlines()
    assert first.split()[:6] == ["aaa", "resolved", "2026-03-02T00:00:00Z", "1m", "30s", "7.5"]
    assert r"\x1b[2J[red]\nx was 9 m at 00:01:00, expected 1 to 2" in second


def test_rejected_input_is_shown_as_text(run, intake):
    item = Rejection("sensors/0", "unreadable", "not JSON", 2, b"\xff\x1b[2J")
    commit(intake, made_up_step(rejections=[item]))
    said = run("rejected").stdout
    assert "sensors/0  unreadable: not JSON" in said
    assert r"\xff\x1b[2J" in said
    assert said.endswith("Rejected in all: 2 unreadable.\n")


def test_export_writes_a_file_even_of_nothing(run, intake):
    run("export", "--out", "new/all.parquet")
    assert pq.read_table("new/all.parquet").shape == (0, 6)
    commit(intake, made_up_step([START, START + SECOND]))
    assert run("export", "--out", "new/all.parquet").stdout == "Wrote 2 rows to new/all.parquet.\n"
    assert pq.read_table("new/all.parquet").shape == (2, 8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["alerts", "--config", "a\x1b.yaml"], r"a\x1b.yaml: No such file"),
        (["export", "--out", "plant.yaml"], "ends in .parquet"),
        (["export", "--out", "state/archive/a.parquet"], "the plant's archive"),
        (["export", "--out", "plant.yaml/a.parquet"], "plant.yaml: File exists"),
        (["train"], "no history to train on"),
        (["demo", "--out", "."], "plant.yaml: not as the demo writes it"),
    ],
)
def test_a_mistake_gives_one_line_and_changes_nothing(run, config_path, arguments, message):
    settings = config_path.read_text()
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert message in line
    assert [path.read_text() for path in config_path.parent.iterdir()] == [settings]
