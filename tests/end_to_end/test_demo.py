import json
import subprocess
import sys


def test_the_demo_runs_the_daemon_and_catches_the_simulated_attacks(tmp_path):
    command = [sys.executable, "-m", "ntlstream", "demo", "--out", "out"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "The daemon caught 9 of 9 simulated attacks" in done.stdout
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert "simulated" in metrics["note"]
    assert metrics["events_caught"] == 9
    assert metrics["false_alerts"] <= 2
