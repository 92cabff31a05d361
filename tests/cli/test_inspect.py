import pytest
from click.testing import CliRunner

from ntlstream.cli.main import main
from tests.exports import write


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def inspect(*arguments):
    return CliRunner().invoke(main, ["inspect", *arguments], catch_exceptions=False, color=True)


def test_it_shows_period_span_gaps_and_tags(tmp_path):
    lines = [
        f"{1_772_431_200 + 10 * n + 3600 * (n >= 150)};{n % 7},5;{['Off', 'On'][n % 2]};4;{n};"
        f"{'Bad Input' if n % 4 == 0 else n % 20};Auto;{int(n < 20)}"
        for n in range(200)
    ]
    write(tmp_path, "\n".join(["time;level;pump;fixed;total;\x1b[2Jflow;mode;attack", *lines]))
    shown = [" ".join(line.split()) for line in inspect("data.csv").stdout.splitlines()]
    assert {
        "Span 2026-03-02T06:00:00Z to 2026-03-02T07:33:10Z (1h 33m), 200 stamps",
        "Period 10s",
        "Gaps 1 of over 50s",
        "1h after 2026-03-02T06:24:50Z",
        "Labels attack: 10.0% faults, 0.0% unknown",
        "level analogue 0.5 6.5 0.0%",
        "pump state 0 1 0.0%",
        "fixed constant 4 4 0.0%",
        "total counter 0 199 0.0%",
        "Left out, words with no number under states: mode (Auto)",
    } <= set(shown)
    assert any(line.endswith("flow analogue 1 19 25.0%") for line in shown)
    assert "\x1b" not in "".join(shown)


def test_it_reads_by_the_settings_where_there_are_some(tmp_path):
    write(tmp_path, "time,a\n03/04/2026 06:00,1\n03/04/2026 06:01,2\n")
    refused = inspect("data.csv")
    assert refused.exit_code == 1
    assert "files.time_format" in refused.stderr
    assert "--set" in refused.stderr
    write(tmp_path, "plant: p\nperiod: 1s\nfiles: {time_format: '%d/%m/%Y %H:%M'}", "plant.yaml")
    shown = inspect("data.csv").stdout
    assert "2026-04-03T06:00:00Z" in shown
    assert "1s, but readings come every 1m" in shown
