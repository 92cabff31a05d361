import numpy as np
import pytest

from ntlstream.detection.bundle import Bundle
from ntlstream.detection.ensemble import LINEAR, LNT
from ntlstream.training import suite
from ntlstream.training.networks.examples import Injected
from ntlstream.training.networks.weighing import Trial, weigh
from tests.plants import small_plant


def trial(**sees):
    """Each detector is faintly noisy, and loud on its own slice of 1,000 faulty rows."""
    rng = np.random.default_rng(0)
    normal, faulty = ({name: rng.random((1000, 2), np.float32) for name in sees} for _ in range(2))
    for name, rows in sees.items():
        faulty[name][rows, 0] += 20
    return Trial(normal, faulty)


def test_recall_is_the_share_of_faulty_rows_above_nearly_all_normal_ones():
    found = trial(linear=slice(300), lnt=slice(200, 500))
    assert found.recall({LINEAR: 1}) == pytest.approx(0.3, abs=0.01)
    assert found.recall({LINEAR: 0.5, LNT: 0.5}) == pytest.approx(0.5, abs=0.01)


def test_only_a_network_that_catches_what_the_others_miss_gets_a_weight():
    found = trial(
        linear=slice(300),
        lnt=slice(200, 500),
        repeats=slice(500),
        deaf=slice(0),
        adds_little=slice(900, 905),
        adds=slice(600, 700),
    )
    assert weigh(found) == {LINEAR: 0.5, LNT: 0.25, "adds": 0.25}


def test_of_two_networks_that_add_the_same_one_is_enough():
    found = trial(linear=slice(300), lnt=slice(300), less=slice(500, 600), more=slice(500, 700))
    assert set(weigh(found)) == {LINEAR, LNT, "more"}


def test_a_wide_plant_is_tried_on_more_than_a_fault_or_two():
    class Quiet:
        def evidence(self, features):
            return np.zeros((200, 1000), np.float32)

    wrong = np.zeros((200, 1000), bool)
    wrong[:8, 0] = True
    found = Trial.run({LINEAR: Quiet()}, [Injected(0, None, None, wrong)] * 16, np.ones(200, bool))
    assert len(found.faulty[LINEAR]) == 104


def test_lnt_counts_even_where_it_adds_nothing():
    assert weigh(trial(linear=slice(300), lnt=slice(0))) == {LINEAR: 0.5, LNT: 0.5}


def test_the_whole_suite_is_trained_but_only_what_has_a_weight_is_kept_to_run(
    small_config, tmp_path
):
    fitted = suite.fit(small_plant(600, 0), small_config)
    members = small_config.training.members
    assert list(fitted.origin.recall) == [LINEAR, *members]
    for name, untrained in suite._networks(small_config).items():
        after = fitted.detectors[name].network.parameters()
        assert not all(a.equal(b) for a, b in zip(untrained.parameters(), after, strict=True))

    assert set(members) - set(fitted.weights)
    fitted.bundle().save(tmp_path)
    assert set(Bundle.load(tmp_path).ensemble.detectors) == set(fitted.weights)
