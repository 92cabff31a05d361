"""The short form of `python -m tools.faults`."""

from dataclasses import replace

from tests.plants import small_plant
from tools.faults.boundaries import BOUNDARIES
from tools.faults.kills import rows_needed, script, trial

KILLS = 4


def test_kills_at_every_boundary_and_at_random_change_nothing(
    tmp_path, kafka_bootstrap, small_bundle
):
    twin = replace(small_bundle, origin=replace(small_bundle.origin, rows=1))  # another version
    acts = script(small_plant(rows_needed(KILLS), 1), KILLS, seed=0)
    counts, differences = trial(tmp_path, kafka_bootstrap, acts, [small_bundle, twin])
    assert differences == []
    assert (counts["at a boundary"], counts["at random"]) == (len(BOUNDARIES), KILLS)
    assert min(counts["alerts"], counts["archive files"], counts["swaps"], counts["repeats"]) >= 2
