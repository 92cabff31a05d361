"""A retraining that goes on from the active model."""

from dataclasses import replace

import numpy as np
import pytest

from ntlstream.config.plant import TagSettings
from ntlstream.detection.bundle import Bundle
from ntlstream.detection.stored import under
from ntlstream.records import FOREVER, Label
from ntlstream.times import DAY, HOUR
from ntlstream.training import warm
from ntlstream.training.history import latent
from ntlstream.training.history.prepared import History
from ntlstream.training.history.told import Told
from ntlstream.training.retrain import retrain
from tests.plants import START, TAGS, small_plant, watch
from tests.training.test_retrain import past_of


def weights(bundle, name):
    running = bundle.ensemble.detectors.get(name)
    arrays = under("weights", running.arrays() if running else under(name, bundle.spare))
    return np.concatenate([arrays[key].ravel() for key in sorted(arrays)])


def test_every_network_goes_on_from_the_stored_model(small_config, small_bundle, tmp_path):
    small_bundle.save(tmp_path)
    active, rows = Bundle.load(tmp_path), small_plant(1200, 1, START + DAY)
    candidate, decision = retrain(small_config, active, past_of(rows.with_tags(TAGS[::-1]), []))
    assert decision.promoted
    assert decision.reason.startswith(f"It goes on from {active.version}.")
    for name in small_config.training.members:
        before, after = weights(small_bundle, name), weights(candidate, name)
        assert 0 < np.linalg.norm(after - before) < 0.2 * np.linalg.norm(before)
        assert (weights(active, name) == before).all()

    later = small_plant(900, 2)
    later.values[500:550, 2] += 1
    alerts = watch(small_config, candidate, later).alerts
    assert [(each.started_at, each.tags[0]) for each in alerts] == [(later.time[500], "pressure")]


def test_a_fault_that_raised_no_alert_is_labelled_and_stays_so(quick_config, quick_bundle):
    rows = small_plant(2000, 1, START + DAY)
    clean = latent.carried(History.prepare(rows, quick_config, ()), quick_bundle)
    assert not clean.faults.any()

    rows.values[600:660, 2] -= 1.5
    candidate, decision = retrain(quick_config, quick_bundle, past_of(rows, []))
    assert "It goes on from" in decision.reason
    ((first, last),) = candidate.origin.faults
    assert rows.time[590] < first <= rows.time[600] < rows.time[659] <= last < rows.time[720]

    kept = latent.carried(History.prepare(rows, quick_config, ()), candidate)
    assert rows.time[kept.faults][[0, -1]].tolist() == [first, last]


def test_a_refused_round_is_done_again_from_nothing(quick_config, quick_bundle):
    rows = small_plant(300, 1, START + DAY)
    past = past_of(rows, [Label(START + DAY, FOREVER, "unfit")])
    active = replace(quick_bundle, memory=quick_bundle.memory[:600])
    assert warm.can_go_on(active, quick_config, TAGS, Told().after(active.origin), past.labels)
    candidate, decision = retrain(quick_config, active, past)
    afresh = retrain(quick_config, replace(active, settings="others"), past)[0]
    assert not decision.promoted
    assert (weights(candidate, "lnt") == weights(afresh, "lnt")).all()


@pytest.mark.parametrize(
    ("change", "goes_on"),
    [
        ({}, True),
        ({"training": {"time_limit": HOUR}}, True),
        ({"settings": {"flow": TagSettings(unit="l/s", limits=(0, 20))}}, True),
        ({"labels": [Label(START + DAY, START + DAY + HOUR, "fault")]}, True),
        ({"labels": [Label(START + DAY, START + DAY + HOUR, "suspect")]}, True),
        ({"labels": [Label(START + DAY, START + DAY + HOUR, "normal")]}, False),
        ({"labels": [Label(START, START + 60, "fault")]}, False),
        ({"origin": {"vouched": [(START, START + 60, [])]}}, False),
        ({"origin": {"cut_short": True}}, False),
        ({"tags": (*TAGS, "new")}, False),
        ({"told": Told(dropped=["flow"])}, False),
        ({"told": Told(since=START + 60)}, False),
        ({"training": {"members": ["lnt", "mocc"]}}, False),
        ({"training": {"strategy": "refine"}}, False),
        ({"settings": {"pump": TagSettings(kind="analogue")}}, False),
    ],
)
def test_it_goes_on_only_if_nothing_that_was_learned_is_in_doubt(
    quick_config, quick_bundle, change, goes_on
):
    active = replace(quick_bundle, origin=replace(quick_bundle.origin, **change.get("origin", {})))
    config = quick_config.trained_with(**change.get("training", {}))
    config = config.model_copy(update={"tags": change.get("settings", {})})
    told, labels = change.get("told", Told()).after(active.origin), change.get("labels", [])
    assert warm.can_go_on(active, config, change.get("tags", TAGS), told, labels) == goes_on
