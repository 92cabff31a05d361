import pytest
from click.testing import CliRunner

from ntlstream.cli.main import main
from tools.broker import free_port

SETTINGS = "plant: tank\nperiod: 1s\n"
NO_BROKER = "source: {kafka: {bootstrap_servers: ['127.0.0.1:PORT'], topics: [t]}}"


@pytest.mark.parametrize(
    ("settings", "arguments", "words"),
    [
        (SETTINGS + "alerts: {budget: often}", ["train", "short.csv"], ["budget", "1/week"]),
        (SETTINGS + "alert: {}", ["serve"], ["plant.yaml", "alert"]),
        (SETTINGS, ["train", "absent.csv"], ["absent.csv"]),
        (SETTINGS, ["train", "short.csv"], ["50 rows", "400", "longer recording"]),
        (SETTINGS, ["backtest", "short.csv", "--out", "out"], ["no model", "ntlstream train"]),
        (SETTINGS, ["serve"], ["needs a source"]),
        (SETTINGS + NO_BROKER, ["serve"], ["127.0.0.1", "bootstrap_servers"]),
    ],
)
def test_a_mistake_gives_one_clear_message(tmp_path, monkeypatch, settings, arguments, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    (tmp_path / "plant.yaml").write_text(settings.replace("PORT", str(free_port())))
    rows = (f"{1_700_000_000 + row},{row % 7},{row % 5}\n" for row in range(50))
    (tmp_path / "short.csv").write_text("time,a,b\n" + "".join(rows))
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    (message,) = [line for line in result.stderr.splitlines() if not line.startswith("{")]
    assert (result.exit_code, result.stdout) == (1, "")
    assert [word for word in words if word not in message] == []
