"""Workers in a consumer group, each a process, on the real broker."""

import json
import shutil
import time

import numpy as np
import pytest

from ntlstream.daemon.group.membership import Assignor
from ntlstream.store.history import read_rows
from ntlstream.times import SECOND
from tests.plants import small_plant
from tools.fleet.group import Group
from tools.fleet.trial import OPEN, ROWS, Trial

TIMEOUT = 6


def test_a_kill_during_an_alert_and_a_freeze_lose_nothing(tmp_path, kafka_bootstrap, small_bundle):
    """The short form of `python -m tools.fleet`."""
    with Group(tmp_path, kafka_bootstrap, 3, TIMEOUT) as group:
        trial = Trial(group, small_bundle, [small_plant(ROWS, seed) for seed in (1, 2, 3)])
        assert trial.run() == []
        assert trial.figures["plants"] == 3

        worker, rows = group.workers[0], small_plant(300, 4)
        shutil.rmtree(worker.folder / "state")  # it finds the model in the shared folder
        assert f"{len(rows.tags)} are expected" in worker.command("plant-00", "check").output
        table = np.column_stack([rows.time // SECOND, rows.values])
        header, recording = ",".join(("time", *rows.tags)), tmp_path / "recording.csv"
        np.savetxt(recording, table, "%.10g", ",", header=header, comments="")
        said(worker, "plant-00", "backtest", recording, "--out", tmp_path / "report")


@pytest.fixture
def pair(tmp_path, kafka_bootstrap):
    with Group(tmp_path, kafka_bootstrap, 2, TIMEOUT) as group:
        yield group


def assign_slowly():
    """As with many plants on a busy machine, where a join outlasts any poll of the consumer."""
    assign = Assignor.assign
    Assignor.assign = lambda *arguments: time.sleep(0.5) or assign(*arguments)


def said(worker, plant, *arguments, status=0):
    done = worker.command(plant, *arguments)
    assert done.exit_code == status, done.output
    return done.output


def holds(worker, plant, count):
    config = worker.plants[plant]
    worker.daemon.wait(lambda: plant in worker.running(), f"{plant} on {worker.name}")
    worker.daemon.wait(lambda: len(read_rows(config)) == count, f"{count} rows")


def test_a_plants_life_with_its_operators(pair, tmp_path):
    first, second = pair.workers
    rows, rig = small_plant(OPEN + 100, 0), pair.add("tank")
    rig.publish(rows[: OPEN + 40])
    first.start()
    holds(first, "tank", 40)
    said(first, "tank", "backup", "--out", tmp_path / "early")
    said(first, "tank", "silence", "--for", "1h", "--reason", "pump swap")

    assert "pump swap" in said(second, "tank", "status")
    refused = said(second, "tank", "silence", "--for", "1h", "--reason", "no", status=1)
    assert f"Worker {first.name} has this plant" in refused
    said(second, None, "status", "--check", status=3)  # it has no model

    rig.publish(rows[OPEN + 40 :])
    holds(first, "tank", 100)
    first.daemon.stop()
    assert "no worker" in said(second, None, "status")
    second.start(assign_slowly)
    holds(second, "tank", 100)
    assert "pump swap" in said(second, "tank", "status")

    said(first, "tank", "restore", tmp_path / "early")
    second.daemon.wait(lambda: second.daemon.logged("carrying on from a restored"), "the restore")
    second.daemon.wait(lambda: len(second.daemon.logged("plant starting")) == 2, "its start")
    holds(second, "tank", 100)
    assert "pump swap" not in said(second, "tank", "status")

    pair.add("well").publish(rows)
    holds(second, "well", 100)
    second.daemon.stop()

    # As after a week with no worker. The local state is gone too.
    with rig.admin() as admin:
        admin.delete_groups([pair.name])
    shutil.rmtree(first.folder / "state")
    first.start()
    failed = first.daemon.wait(
        lambda: [each for each in first.daemon.logged("plant failed") if each["plant"] == "tank"],
        "the refusal",
    )
    assert "Kafka has forgotten" in failed[0]["cause"]
    assert not len(read_rows(first.plants["tank"]))
    said(first, "tank", "restore", failed[0]["cause"].split()[-3])
    holds(first, "tank", 100)
    seen = {each["plant"]: each["status"] for each in json.loads(first.ask("/api/plants"))}
    assert seen["well"] == "failed"
