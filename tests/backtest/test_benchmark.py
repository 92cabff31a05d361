"""The benchmark command, on a made-up plant laid out like the real ones."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from ntlstream.config.schema import Config
from ntlstream.records import Rows
from tests.plants import small_plant
from tools.benchmarks import jobs, rivals
from tools.benchmarks.real_plants import main


@pytest.fixture
def benchmark(tmp_path, monkeypatch):
    """One server, whose second tag is far off in rows 500 to 559 of the test file."""
    rows, folder = small_plant(2000, 0), tmp_path / "plants" / "servers" / "one"
    rows.values[1300:1360, 1] += 20 * rows.values[:, 1].std()
    label = (np.arange(2000) >= 1300) & (np.arange(2000) < 1360)
    columns = {"time": rows.time.astype("M8[us]"), "label": label.astype(np.int8)}
    table = pa.table(columns | dict(zip(rows.tags, rows.values.T, strict=True)))
    folder.mkdir(parents=True)
    pq.write_table(table[:800], folder / "train.parquet")
    pq.write_table(table[800:], folder / "test.parquet")
    (folder / "culprits.txt").write_text("501-560:2\n")
    monkeypatch.setenv("NTLSTREAM_DATA", str(tmp_path))
    monkeypatch.setattr(jobs, "_prepare", lambda: None)  # it sets up the whole process
    arguments = ["servers", "--jobs", "1", "--out", str(tmp_path / "out")]
    return lambda: CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_results_are_reused_until_the_code_changes_and_a_failure_spares_the_rest(
    benchmark, tmp_path, monkeypatch
):
    first = benchmark()
    for detector in ("ntlstream", "Mahalanobis", "Linear forecast"):
        assert f"| servers | {detector} | 1 of 1 |" in first.stdout
    assert "| ntlstream | 1 of 1 |\n" in first.stdout  # the culprit leads

    def broken(rows, config):
        raise RuntimeError("trained again")

    monkeypatch.setattr(jobs, "train", broken)
    again = benchmark()
    assert (again.exit_code, again.stdout, again.stderr) == (0, first.stdout, "")

    copy = tmp_path / "package" / "backtest" / "baselines.py"
    copy.parent.mkdir(parents=True)
    copy.write_bytes((jobs._PACKAGE / "backtest" / "baselines.py").read_bytes())
    monkeypatch.setattr(jobs, "_PACKAGE", tmp_path / "package")
    changed = benchmark()
    assert changed.exit_code == 1
    assert "trained again" in changed.stderr
    assert "mahalanobis" not in changed.stderr
    assert "| ntlstream |" not in changed.stdout
    assert "| Mahalanobis | 1 of 1 |" in changed.stdout


@pytest.mark.parametrize("rival", rivals.RIVALS)
def test_a_baseline_does_not_look_ahead(rival):
    config, rows = Config(plant="p", period="1s"), small_plant(900, 0)
    rows.values[[0, 600, 650], 0] = np.nan
    whole = rivals.run(rival, config, rows[:600], rows[600:])
    early = rivals.run(rival, config, rows[:600], rows[600:700])
    assert early.score == pytest.approx(whole.score[:100])
    assert early.alerting.tolist() == whole.alerting[:100].tolist()


def test_the_forecast_sees_a_jump_that_stays_within_the_usual_range():
    rng, config = np.random.default_rng(0), Config(plant="p", period="1s")
    wave = np.sin(np.arange(3000) / 50)[:, None] + 0.01 * rng.normal(size=(3000, 1))
    rows = Rows(config.period * np.arange(3000), ("x",), wave)
    test = replace(rows[2000:], values=np.r_[wave[2000:2400], -wave[2400:]])
    assert rivals.run("forecast", config, rows[:2000], test).alerting.argmax() == 400
    assert not rivals.run("mahalanobis", config, rows[:2000], test).alerting.any()
