from dataclasses import replace

import numpy as np
import pytest

from ntlstream.training.gate import Grounds, Stretch, judge
from ntlstream.training.suite import train
from tests.plants import small_plant


def stretch(rows, part=slice(20, None)):
    judged = np.zeros(len(rows), bool)
    judged[part] = True
    return Stretch(rows, judged)


@pytest.fixture(scope="module")
def decide(small_config, small_bundle):
    def decide(rows, incidents=(), **settings):
        candidate = train(rows, small_config.trained_with(members=["lnt"], **settings))
        grounds = Grounds(stretch(small_plant(1000, 5)), (), incidents)
        return judge(candidate, small_bundle, grounds, small_config)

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


def test_one_that_cries_wolf_is_refused(small_config, small_bundle, other_bundle):
    grounds = Grounds(stretch(small_plant(1000, 5)), (), ())
    decision = judge(other_bundle, small_bundle, grounds, small_config)
    assert not decision.promoted
    assert "breaks the budget" in decision.reason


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
    assert (decision.promoted, "lack its tags" in decision.reason) == (False, True)
