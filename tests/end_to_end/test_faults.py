"""The short form of `python -m tools.faults`."""

from dataclasses import replace

import pytest

from tests.kafka_broker import running_broker
from tests.plants import small_plant
from tools.broker import QUICK_RETURN
from tools.faults import cases, kills, streams
from tools.faults.boundaries import BOUNDARIES
from tools.faults.compare import differences
from tools.faults.scene import ROWS, Scene, Script, undisturbed

KILLS = 4


@pytest.fixture(scope="module")
def script(small_bundle):
    twin = replace(small_bundle, origin=replace(small_bundle.origin, rows=1))  # another version
    return Script.of(small_plant(ROWS, 1), [twin, small_bundle], hurried=True)


@pytest.fixture(scope="module")
def calm(tmp_path_factory, kafka_bootstrap, script):
    with undisturbed(tmp_path_factory.mktemp("calm"), kafka_bootstrap, script) as rig:
        yield rig


def test_kills_at_every_boundary_and_at_random_change_nothing(tmp_path, kafka_bootstrap, script):
    acts = kills.script(small_plant(kills.rows_needed(KILLS), 1), KILLS, seed=0)
    counts, found = kills.trial(tmp_path, kafka_bootstrap, acts, script.bundles)
    assert found == []
    assert (counts["at a boundary"], counts["at random"]) == (len(BOUNDARIES), KILLS)
    assert min(counts["alerts"], counts["archive files"], counts["swaps"], counts["repeats"]) >= 2
    assert counts["late readings"] == 2 * len(acts)


@pytest.mark.parametrize("case", streams.CASES)
def test_a_stream_loses_no_reading_unseen(tmp_path, kafka_bootstrap, small_bundle, case):
    rows = small_plant(streams.ROWS, 1)
    with streams.Gateways(tmp_path, kafka_bootstrap, rows, small_bundle, hurried=True) as plant:
        case(plant)


@pytest.mark.parametrize("case", cases.CASES)
def test_a_fault_ends_in_recovery_or_clear_words(tmp_path, kafka_bootstrap, script, calm, case):
    with Scene(tmp_path, kafka_bootstrap, script, calm) as scene:
        case(scene)


def test_a_broker_that_is_absent_frozen_or_killed_is_told_of_and_waited_for(tmp_path, script, calm):
    with (
        running_broker(tmp_path, settings=QUICK_RETURN) as broker,
        Scene(tmp_path, broker.address, script, calm) as scene,
    ):
        cases.broker_absent_frozen_and_killed(scene, broker)


def test_the_comparison_notices_a_lost_row_and_a_lost_notice(
    tmp_path, kafka_bootstrap, script, calm
):
    with Scene(tmp_path, kafka_bootstrap, script, calm) as scene:
        scene.left[1] = scene.left[1][1:]
        scene.begin()
        scene.finish()
        del scene.notices[0]
        found = " ".join(differences(calm, scene, script.parts[0]))
    for difference in ("the rows differ", "score differs", "notices differ", "notices are missing"):
        assert difference in found
