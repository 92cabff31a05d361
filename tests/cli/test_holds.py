"""An operator's choice of model holds, and a model that they asked for is not refused unseen."""

import json
from dataclasses import replace

import numpy as np
import pytest

from ntlstream.config.load import load_config
from ntlstream.daemon.health import lifecycle
from ntlstream.daemon.health.findings import check_training
from ntlstream.store import registry
from ntlstream.store.database import reading
from ntlstream.system.clock import now
from ntlstream.times import DAY
from tests.cli.test_retraining import written
from tests.commands import commands
from tests.notify.delivery import deliver
from tests.plants import START, small_plant
from tests.stored import activate, record


@pytest.fixture
def config(config_path, small_bundle, receiver):
    config_path.write_text(
        "plant: tank\nperiod: 1s\nalerts: {budget: 1/day}\ntraining: {members: [lnt]}\n"
        f"channels: {{ops: {{type: webhook, url: '{receiver.url}'}}}}\n"
    )
    activate(config := load_config(config_path), small_bundle)
    return config


@pytest.fixture
def run(config_path, config):
    return commands(config_path)


@pytest.fixture
def submit(config, small_bundle):
    """Hands in another model, as a training does. Returns its version."""

    def submit(rows, cause="schedule", passed=True):
        bundle = replace(small_bundle, origin=replace(small_bundle.origin, rows=rows))
        entry = registry.Entry(bundle.version, now(), None, cause, passed, "The gate's reason.")
        return registry.submit(config, bundle, entry, active(config)).version

    return submit


def active(config):
    with reading(config) as db:
        return registry.active_version(db)


def hold(run):
    return json.loads(run("status", "--json"))["hold"]


def test_a_rollback_holds_through_retraining_until_it_is_released(
    config, small_bundle, submit, run
):
    submit(1)
    record(config, small_bundle, small_plant(1500, 1, START + DAY))
    assert "It is held" in run("models", "rollback", "--author", "ann")
    assert "Otherwise this one would pass" in run("train")
    submit(2)
    assert active(config) == small_bundle.version
    for shown in (run("status"), run("models", "list")):
        assert f"Model {small_bundle.version} is held by ann" in shown
    listed = [json.loads(line) for line in run("models", "list", "--json").splitlines()]
    assert [each["hold"] for each in listed] == [hold(run), None, None, None]

    run("models", "release")
    assert "No model is held" in run("models", "release", status=1)
    assert submit(3) == active(config)


def test_promoting_holds_any_model_but_the_newest_that_passed(small_bundle, submit, run):
    newest, refused = submit(1), submit(2, passed=False)
    for version in (small_bundle.version, refused):
        run("models", "promote", version)
        assert hold(run)["version"] == version
    assert "held" not in run("models", "promote", newest)
    assert hold(run) is None


def test_a_held_model_that_is_damaged_is_replaced(config, small_bundle, submit, run):
    submit(1)
    run("models", "rollback")
    (config.state_dir / "models" / small_bundle.version / "manifest.json").write_text("{}")
    assert (submit(2), hold(run)) == (active(config), None)


def test_an_unfit_model_gives_way_to_the_last_fit_one_that_loads(config, submit, run):
    versions = [submit(rows) for rows in range(1, 6)]
    run("models", "rollback")
    (config.state_dir / "models" / versions[1] / "manifest.json").write_text("{}")
    assert registry.retire(config, lambda manifest: manifest["origin"]["rows"] == 3) is None
    assert hold(run)["version"] == versions[3]
    assert registry.retire(config, lambda manifest: True) is None
    assert (active(config), hold(run)) == (versions[3], None)
    assert registry.retire(config, lambda manifest: manifest["origin"]["rows"] > 2) == versions[0]
    assert (active(config), hold(run)) == (versions[0], None)


async def test_the_refusal_of_a_train_command_is_shown_and_sent(config, run, receiver, tmp_path):
    rows = small_plant(500, 4)
    rows.values[:] += np.random.default_rng(0).normal(size=(500, 4)) * rows.values.std(0)
    run("train", written(rows, tmp_path / "noisy.csv"))
    refused = json.loads(run("models", "list", "--json").splitlines()[-1])
    assert refused["reason"] in run("status")
    await deliver(config)
    run("models", "promote", refused["version"])
    assert "refused" not in run("status")
    await deliver(config)
    assert [(each["kind"], each["event"]) for each in receiver.accepted] == [
        ("model_refused", "firing"),
        ("model_refused", "resolved"),
    ]
    assert refused["reason"] in receiver.accepted[0]["summary"]


async def test_only_refusals_that_an_operator_waits_for_are_sent(config, submit, run, receiver):
    def endings():
        with reading(config) as db:
            return lifecycle.changes(db, config, check_training(db, None, False), now())

    for rows, cause in enumerate(["schedule", "feedback", "drift", "feedback"]):
        submit(rows, cause, passed=False)
        await deliver(config)
    assert [each["event"] for each in receiver.accepted] == ["firing", "updated"]
    assert endings() == []
    run("ack", receiver.accepted[0]["id"])
    assert [each.state for each in endings()] == ["resolved"]
