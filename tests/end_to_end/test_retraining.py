import json
import os
import signal

import numpy as np

from tests.plants import small_plant
from tests.stored import activate

SETTINGS = "plant: tank\nperiod: 1s\nalerts: {budget: 1/day}\n"


def models(plant):
    return [json.loads(line) for line in plant.run("models", "list", "--json").stdout.splitlines()]


def test_a_swap_waits_for_an_alert_up_to_a_limit_and_a_rollback_undoes_it(
    plant, small_bundle, other_bundle
):
    rows = small_plant(5000, 1)
    rows.values[100:4500, 1] += 3  # normal for the other bundle
    activate(plant.config, small_bundle)
    plant.publish(rows[:300])
    plant.serve()
    plant.wait_for_rows(300)
    activate(plant.config, other_bundle)
    plant.wait(lambda: plant.logged("the new model waits"), "the deferral")
    plant.publish(rows[300:4000])
    plant.wait(lambda: plant.logged("model taken up"), "the swap")
    plant.publish(rows[4000:4500])
    plant.wait_for_rows(4500)
    plant.run("models", "rollback")
    plant.wait(lambda: len(plant.logged("model taken up")) == 2, "the rollback")
    plant.publish(rows[4500:])
    plant.wait_for_rows(5000)
    plant.stop()

    assert plant.alerts()[0]["resolution"] == "model_changed"
    versions = plant.export()["model_version"].to_pylist()
    assert set(versions[:3900]) == set(versions[4500:]) == {small_bundle.version}
    assert set(versions[4000:4500]) == {other_bundle.version}


def test_a_bad_candidate_is_refused_and_the_daemon_keeps_its_model(plant, small_bundle):
    plant.configure(SETTINGS + "training: {members: [lnt]}")
    activate(plant.config, small_bundle)
    plant.publish(small_plant(1000, 1))
    plant.serve()
    plant.wait_for_rows(1000)
    noisy = small_plant(500, 2, start=0)
    noisy.values[:] += np.random.default_rng(0).normal(size=(500, 4)) * noisy.values.std(0)
    noisy.time[:] += 10**15
    assert "Refused by the gate" in plant.run("train", plant.write(noisy)).stdout
    plant.stop()
    assert [each["state"] for each in models(plant)] == ["active", "refused"]
    assert "injected faults" in models(plant)[1]["reason"]
    assert not plant.logged("model taken up")


def test_a_killed_trainer_stops_no_score_and_the_next_one_is_promoted(plant, small_bundle):
    plant.configure(SETTINGS + "training: {members: [lnt], retrain_every: 15m}")
    activate(plant.config, small_bundle)
    rows = small_plant(2600, 1)
    rows.values[1100:1150, 1] += 4
    plant.publish(rows[:1000])
    plant.serve()
    (started,) = plant.wait(lambda: plant.logged("training"), "the trainer")
    os.kill(started["pid"], signal.SIGKILL)
    (failure,) = plant.wait(lambda: plant.logged("training failed"), "the failure")
    assert failure["serving"] == small_bundle.version

    plant.publish(rows[1000:])
    plant.wait(lambda: plant.logged("model taken up"), "the next model")
    plant.stop()
    assert [alert["tags"][0] for alert in plant.alerts() if alert["kind"] == "anomaly"] == ["flow"]
    assert set(plant.export()["status"].to_pylist()[10:]) == {"ok"}
    assert [(m["state"], m["cause"]) for m in models(plant)][1] == ("active", "schedule")
