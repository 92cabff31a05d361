"""Which stretches of unlabelled history are taken for faults."""

import numpy as np
import pytest

from ntlstream.config.schema import Config
from ntlstream.detection.features.trailing import runs
from ntlstream.records import Label
from ntlstream.sources.simulator import simulate
from ntlstream.times import SECOND
from ntlstream.training.history import latent
from ntlstream.training.history.prepared import History
from tests.plants import works

ROWS = 4000
FAULTS = ((300, 30), (1000, 50), (1700, 20))  # first row and length
ECHO = 3  # rows by which a region may outlast its fault


def faulty(tags=(0, 4, 2), sizes=(3, 3, 3), rows=ROWS):
    rows = works(rows, 0)
    for (first, length), tag, size in zip(FAULTS, tags, sizes, strict=True):
        rows.values[first : first + length, tag] -= size
    return rows


@pytest.fixture
def find(works_config):
    def find(rows, labels=(), share=0.05, config=works_config):
        return latent.find(History.prepare(rows, config, labels), config.period, share)

    return find


def assert_regions_are(found, faults):
    regions = runs(found.faults)
    assert regions[:, 0].tolist() == [first for first, _ in faults]
    overshoot = regions[:, 1] - [first + length - 1 for first, length in faults]
    assert ((overshoot >= 0) & (overshoot <= ECHO)).all()


def test_the_labels_are_the_faults_regions(find):
    assert_regions_are(find(faulty()), FAULTS)


def test_gross_faults_are_found_though_one_tag_has_them_all(find):
    assert_regions_are(find(faulty(tags=(0, 0, 0), sizes=(5, 5, 5), rows=3000)), FAULTS)


def test_clean_history_gets_no_label_whatever_the_contamination(find):
    assert not find(works(ROWS, 0), share=0.3).faults.any()


def test_the_longest_of_many_normal_pauses_gets_no_label(find):
    day = simulate(86_400, seed=100, period=10 * SECOND, attacks=False).recording
    config = Config.model_validate({"plant": "simulated", "period": "10s"})
    assert not find(day.rows(config), config=config).faults.any()


@pytest.mark.parametrize(
    ("quota", "labelled"), [(0, []), (15, []), (25, [2]), (40, [0]), (60, [0, 2]), (110, [0, 1, 2])]
)
def test_the_clearest_faults_that_fit_the_contamination_are_labelled(find, quota, labelled):
    """The first fault is the clearest, and the long second one the faintest."""
    found = find(faulty(sizes=(12, 3, 5)), share=quota / ROWS / latent.WITH_AFTERMATH)
    assert found.faults.sum() <= quota
    assert_regions_are(found, [FAULTS[each] for each in labelled])


@pytest.mark.parametrize(("actuator", "routine"), [(True, True), (False, False)])
def test_a_rare_event_is_routine_if_an_actuator_shows_it(find, actuator, routine):
    rows = works(ROWS, 0).with_tags(("a1", "a2", "a3", "b1", "b2", "b3", "backwash"))
    washing = (np.arange(ROWS) + 500) % 1000 < 9
    rows.values[:, 6] = washing * actuator
    rows.values[:, 0] += 3 * washing
    found = find(rows)
    assert found.faults[washing].mean() == (not routine)


def test_a_verdict_of_normal_on_part_of_a_region_holds_for_all_of_it(find):
    rows = faulty()
    found = find(rows, [Label(rows.time[1020], rows.time[1022], "normal")])
    assert_regions_are(found, [FAULTS[0], FAULTS[2]])


def test_a_verdict_of_fault_holds_for_its_whole_region_and_outside_the_contamination(find):
    rows = faulty()
    found = find(rows, [Label(rows.time[1710], rows.time[1712], "fault")], share=0.001)
    assert found.faults[1700:1710].all()
    assert found.faults[1713:1720].all()
    assert not found.faults[:1700].any()
