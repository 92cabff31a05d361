import json
import re
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from ntlstream.times import SECOND, format_duration
from tests.plants import small_plant
from tests.receiver import SECRET
from tests.stored import activate

CONFIGS = Path(__file__).parents[2] / "configs"
ALERT = ("id", "kind", "state", "started_at", "detected_at", "ended_at", "tags", "model_version")


def shipped(name):
    """The settings that ship, without their broker."""
    settings = re.sub(r"source:\n( .*\n)+", "", (CONFIGS / name).read_text())
    return settings + "training: {retrain_every: never}"


def assert_serve_equals_backtest(plant, recording):
    plant.run("backtest", recording, "--out", "out")
    expected = pq.read_table(plant.folder / "out" / "scores.parquet")
    alerts = list(map(json.loads, (plant.folder / "out" / "alerts.jsonl").read_text().splitlines()))
    assert alerts

    plant.wait_for_rows(len(expected))
    keys = {f"{alert['id']}-{alert['revision']}" for alert in alerts}
    plant.wait(lambda: keys <= set(plant.receiver.keys), "each alert at the webhook")
    plant.stop()
    live = plant.export()
    for column in ("time", "alerting", "status", "model_version"):
        assert live[column].to_pylist() == expected[column].to_pylist()
    for column in ("score", "ddcl"):
        same = pytest.approx(expected[column].to_numpy(), rel=1e-4, abs=1e-4, nan_ok=True)
        assert live[column].to_numpy() == same
    assert [[alert[key] for key in ALERT] for alert in plant.alerts()] == [
        [alert[key] for key in ALERT] for alert in alerts
    ]
    assert SECRET not in plant.log_text()
    return json.loads((plant.folder / "out" / "metrics.json").read_text())


def test_batadal_through_kafka_equals_its_backtest_and_catches_every_attack(plant, public_data):
    recording = public_data / "batadal" / "labelled" / "test_dataset.csv"
    plant.configure(shipped("batadal.yaml"))
    plant.run("train", public_data / "batadal" / "BATADAL_dataset03.csv")
    plant.run("replay", recording, "--yes")
    plant.serve()
    metrics = assert_serve_equals_backtest(plant, recording)
    assert metrics["events_caught"] == metrics["events"] == 7
    assert metrics["batadal_s"] >= 0.9


def test_skab_arriving_live_equals_its_backtest(plant, public_data):
    recording = public_data / "skab" / "valve1" / "10.csv"
    plant.configure(shipped("skab.yaml"))
    (plant.folder / "normal.csv").write_text("".join(recording.open().readlines()[:401]))
    plant.run("train", "normal.csv")
    plant.serve()
    plant.run("replay", recording, "--yes", "--speed", 150)
    assert_serve_equals_backtest(plant, recording)


def test_kill_during_an_alert_keeps_its_id_and_stores_each_row_once(plant, small_bundle):
    activate(plant.config, small_bundle)
    rows = small_plant(30_000, 1)
    rows.values[200:29_000, 1] += 4
    plant.publish(rows[:300])
    plant.serve()
    plant.wait(lambda: plant.receiver.accepted, "the alert")
    plant.publish(rows[300:20_000])  # all within the fault, however far the daemon gets
    plant.wait_for_rows(301)
    plant.daemon.kill()
    plant.daemon.wait()
    (before,) = plant.alerts()
    assert before["state"] == "firing"

    plant.publish(rows[20_000:])
    plant.serve()
    assert_serve_equals_backtest(plant, plant.write(rows))
    assert [(each["id"], each["state"]) for each in plant.alerts()] == [(before["id"], "resolved")]
    np.testing.assert_array_equal(plant.export()["flow"], rows.values[:, 1])
    assert set(plant.receiver.keys) == {f"{before['id']}-1", f"{before['id']}-2"}


def test_with_no_model_it_says_how_long_then_trains_itself_and_alerts(plant):
    plant.configure("plant: tank\nperiod: 1s\ntraining: {min_history: 10m}")
    rows = small_plant(1000, 1)
    rows.values[800:850, 2] += 2
    plant.publish(rows[:200])
    plant.serve()
    said = plant.wait(lambda: plant.logged("no model yet"), "the wait")[0]
    assert said["wait"] == format_duration((600 - said["rows"]) * SECOND)
    plant.publish(rows[200:620])
    plant.wait(lambda: plant.logged("model taken up"), "a model")
    plant.publish(rows[620:])
    plant.wait(lambda: plant.receiver.accepted, "the alert")
    plant.wait_for_rows(1000)
    plant.stop()
    assert plant.receiver.accepted[0]["tags"][0] == "pressure"
    status = plant.export()["status"].to_pylist()
    assert (set(status[:619]), set(status[620:])) == ({"no_model"}, {"ok"})
