"""What holds of every detector in the registry."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from ntlstream.detection.detector import pooled
from ntlstream.detection.detectors.neural import NETWORKS
from ntlstream.detection.detectors.registry import LOADERS
from ntlstream.detection.features.baseline import Baseline
from ntlstream.detection.profile import WINDOW
from ntlstream.training.suite import fit
from tests.plants import works

pytestmark = pytest.mark.parametrize("name", LOADERS)


@pytest.fixture(scope="module")
def fitted(works_config):
    return fit(works(1500, 0), works_config.trained_with(members=list(NETWORKS)))


@pytest.fixture
def detector(fitted, name):
    return (fitted.detectors | {"guards": fitted.replay.guards})[name]


@pytest.fixture
def rows():
    """From row 500 on, b2 is stuck far out."""
    rows = works(600, 1)
    rows.values[500:, 4] = 14
    return rows


def features(fitted, rows, count, aside=None):
    return fitted.replay.profile.features(rows, count, Baseline.new(6), aside)


def test_evidence_is_finite_and_points_at_the_faulty_tag(fitted, detector, rows):
    evidence = detector.evidence(features(fitted, rows, 300))
    assert (evidence.shape, evidence.dtype) == ((300, 6), np.float32)
    assert np.isfinite(evidence).all()
    assert evidence.min() >= 0
    assert evidence[230:, 4].mean() > 1 + evidence[:200].mean()
    assert evidence[230:, :3].mean() < evidence[230:, 4].mean() / 2
    assert np.median(pooled(evidence[230:])) > np.quantile(pooled(evidence[:200]), 0.95)


def test_a_row_needs_no_more_than_the_window_before_it(fitted, detector, rows):
    assert detector.context <= WINDOW
    together = detector.evidence(features(fitted, rows, 300))
    for row in (300, 499, 503, 599):
        alone = detector.evidence(features(fitted, rows[row - WINDOW : row + 1], 1))
        assert alone[0] == pytest.approx(together[row - 300], abs=1e-3)


@pytest.mark.parametrize("how", ["no reading", "set aside"])
def test_an_absent_tag_has_no_evidence(fitted, detector, rows, how):
    absent = np.arange(6) == 4
    if how == "no reading":
        rows = replace(rows, values=np.where(absent, np.nan, rows.values))
    found = features(fitted, rows, 300, absent if how == "set aside" else None)
    assert not detector.evidence(found)[:, 4].any()


def test_its_stored_arrays_bring_it_back(fitted, detector, rows, name):
    packed = safetensors.numpy.save(
        {k: np.array(v, order="C") for k, v in detector.arrays().items()}
    )
    loaded, found = LOADERS[name](safetensors.numpy.load(packed)), features(fitted, rows, 300)
    np.testing.assert_array_equal(loaded.evidence(found), detector.evidence(found))
