import re
from dataclasses import replace
from functools import reduce

import numpy as np
import pytest

from ntlstream.records import Label
from ntlstream.training import gate
from ntlstream.training.gate import JudgedRows, judge
from ntlstream.training.history.labels import from_alerts
from ntlstream.training.history.sampling import reader
from ntlstream.training.suite import train
from tests.plants import small_plant, watch, works


def stretch(rows, part=slice(20, None)):
    judged = np.zeros(len(rows), bool)
    judged[part] = True
    return JudgedRows(rows, judged)


@pytest.fixture(scope="module")
def decide(quick_config, quick_bundle):
    def decide(rows, incidents=(), **settings):
        candidate = train(rows, quick_config.trained_with(**settings))
        data = gate.TestData(stretch(small_plant(1000, 5)), (), incidents)
        return judge(candidate, quick_bundle, data, quick_config)

    return decide


@pytest.fixture
def incident():
    rows = small_plant(400, 6)
    rows.values[300:330, 2] -= 0.8
    return stretch(rows, slice(300, 330))


def test_an_equal_candidate_passes(decide, incident):
    decision = decide(small_plant(2000, 3), [incident])
    assert decision.promoted
    assert "keeps the budget" in decision.reason
    assert "catches all 1 confirmed" in decision.reason


def with_more_flow(rows):
    rows.values[:, 1] += 3
    return rows


@pytest.fixture(scope="module")
def more_flow_bundle(quick_config):
    return train(with_more_flow(small_plant(1000, 9)), quick_config)


def test_one_that_cries_wolf_is_refused(quick_config, quick_bundle, more_flow_bundle):
    data = gate.TestData(stretch(small_plant(1000, 5)), (), ())
    decision = judge(more_flow_bundle, quick_bundle, data, quick_config)
    assert not decision.promoted
    assert "breaks the budget" in decision.reason


def test_one_that_fits_the_changed_plant_passes(quick_config, quick_bundle, more_flow_bundle):
    data = gate.TestData(stretch(with_more_flow(small_plant(1000, 5))), (), ())
    decision = judge(more_flow_bundle, quick_bundle, data, quick_config)
    assert decision.promoted
    assert "now that the plant differs" in decision.reason


def test_one_that_alerts_on_time_marked_normal_is_refused(
    quick_config, quick_bundle, more_flow_bundle
):
    later = stretch(with_more_flow(small_plant(1000, 5)))
    data = gate.TestData(later, [stretch(small_plant(300, 7))], ())
    decision = judge(more_flow_bundle, quick_bundle, data, quick_config)
    assert not decision.promoted
    assert "marked normal" in decision.reason


def test_a_dull_one_is_refused(decide):
    rows = small_plant(600, 3)
    rows.values[:] += np.random.default_rng(0).normal(size=(600, 4)) * rows.values.std(0)
    decision = decide(rows)
    assert not decision.promoted
    assert "of injected faults" in decision.reason


def test_one_that_has_learned_a_confirmed_incident_is_refused(decide, incident):
    rows = small_plant(1000, 3)
    rows.values[np.arange(1000) % 200 > 170, 2] -= 0.8
    decision = decide(rows, [incident], strategy="blind")
    assert not decision.promoted
    assert "misses 1 of 1 confirmed incidents" in decision.reason


def test_one_for_other_tags_is_refused(decide):
    decision = decide(replace(small_plant(400, 3), tags=tuple("abcd")))
    assert (decision.promoted, "4 of the tags unwatched" in decision.reason) == (False, True)


@pytest.mark.parametrize("seed", [4, 7])
def test_models_of_like_histories_catch_about_as_many_injected_faults(decide, seed):
    caught = re.search(
        r"(\d+)% of injected faults, against (\d+)%", decide(small_plant(2000, seed)).reason
    )
    assert int(caught[1]) == pytest.approx(int(caught[2]), abs=5)


def deaf_to(bundle, tag):
    sizes = bundle.ensemble.profile.sizes
    size = sizes.size * np.where(np.array(bundle.tags) == tag, 30, 1).astype(np.float32)
    profile = replace(bundle.ensemble.profile, sizes=replace(sizes, size=size))
    return replace(bundle, ensemble=replace(bundle.ensemble, profile=profile))


def test_one_that_is_blind_on_a_single_tag_is_refused_unless_a_verdict_asked_for_it(
    works_config, works_bundle
):
    data, deaf = gate.TestData(stretch(works(1000, 5)), (), ()), deaf_to(works_bundle, "b2")
    assert judge(works_bundle, works_bundle, data, works_config).promoted
    assert "gone blind on b2:" in judge(deaf, works_bundle, data, works_config).reason
    excused = replace(data, excused=frozenset(["b2"]))
    assert "gone blind" not in judge(deaf, works_bundle, excused, works_config).reason


@pytest.mark.parametrize("marked_false", [False, True])
def test_one_that_misses_a_recent_alert_is_refused_unless_that_was_called_false(
    works_config, works_bundle, marked_false
):
    rows = works(2000, 5)
    rows.values[500:540, 3:] += np.random.default_rng(0).normal(size=(40, 3))
    labels = from_alerts(watch(works_config, works_bundle, rows).alerts, works_config)
    assert [each.verdict for each in labels] == ["suspect"]
    labels += [Label(labels[0].start, labels[0].end, "normal", ("b1",))] * marked_false
    data = gate.TestData.of(
        stretch(rows[1000:]), reader(rows), labels, works_config, works_bundle.origin
    )
    deaf = reduce(deaf_to, ("b1", "b2", "b3"), works_bundle)
    reason = judge(deaf, works_bundle, data, works_config).reason
    assert ("misses 1 of 1 recent alerts" in reason) != marked_false
