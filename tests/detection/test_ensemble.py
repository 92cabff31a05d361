"""Fusion and calibration, against values that are worked out by hand."""

import numpy as np
import pytest

from ntlstream.detection.calibration import Calibration
from ntlstream.detection.detector import pooled
from ntlstream.detection.detectors.guards import Guards
from ntlstream.detection.ensemble import fuse
from ntlstream.detection.features.baseline import Baseline
from tests.plants import small_plant, watch


def fused(linear, lnt, guards, baseline=None):
    own = {"linear": np.float32([linear]), "lnt": np.float32([lnt])}
    weights, baseline = {"linear": 0.25, "lnt": 0.75}, baseline or Baseline.new(len(linear))
    evidence, guarded = fuse(own, weights, np.float32([guards]), baseline)
    return evidence[0].tolist(), guarded[0].tolist()


def test_detectors_are_averaged_by_weight_and_a_guard_counts_alone():
    assert fused([4, 4, 0], [8, 8, 0], [0, 6, 9]) == ([7, 7, 9], [False, False, True])


def test_a_network_cannot_be_sure_of_what_barely_stirs():
    (faint, clear), _ = fused([0.25, 4], [16, 16], [0, 0])
    assert (faint, clear) == (1, 13)


def test_an_allowance_lowers_its_own_tag_and_keeps_faint_evidence_in_order():
    baseline = Baseline.new(4)
    baseline.allowance[0, :3] = 2
    evidence, _ = fused([0.1, 0.2, 12, 12], [0.1, 0.2, 12, 12], [0] * 4, baseline)
    assert 0 < evidence[0] < evidence[1]
    assert evidence[2:] == pytest.approx([10, 12], abs=1e-3)


def test_one_loud_tag_sets_the_score_and_a_second_adds_to_it():
    one, two = pooled(np.float32([[20, 0, 0], [20, 20, 0]]))
    assert (one, two) == pytest.approx([20, 20 + 2 * np.log(2)], abs=1e-3)


@pytest.mark.parametrize("tags", [3, 300, 3000])
def test_normal_rows_score_low_however_wide_the_plant_and_a_fault_stays_high(tags):
    evidence = np.random.default_rng(0).exponential(0.3, (500, tags)).astype(np.float32)
    calibration = Calibration.fit(pooled(evidence))
    assert 0.3 < np.median(calibration(pooled(evidence))) < 1.4
    evidence[:, 0] = 20
    assert calibration(pooled(evidence)).min() > 7


def test_the_guards_are_asked_once_however_many_tags_they_blame(
    small_config, small_bundle, monkeypatch
):
    by_rule, asked = Guards.by_rule, []
    monkeypatch.setattr(Guards, "by_rule", lambda *each: asked.append(1) or by_rule(*each))
    rows = small_plant(400, 2)
    rows.values[100:, :3] = rows.values[100, :3]
    (alert,) = watch(small_config, small_bundle, rows).alerts
    assert "frozen" in {item.reason for item in alert.evidence}
    assert len(asked) <= 4
