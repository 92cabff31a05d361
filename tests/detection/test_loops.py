"""The compiled loops, against plain formulas in 64 bits, on the smallest shapes too."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from ntlstream.detection.detectors import neural
from ntlstream.detection.detectors.guards import Rule
from ntlstream.detection.detectors.linear import Linear
from ntlstream.detection.features.baseline import _FURTHEST, _LIVELY, Baseline
from ntlstream.detection.features.means import plain_means, sized_means
from ntlstream.detection.features.residuals import BALANCE, JITTER, LEVEL, MOTION, RECENT
from ntlstream.detection.profile import Features, Signals

shapes = pytest.mark.parametrize(("rows", "tags"), [(1, 1), (3, 2), (40, 1), (300, 9)])


def noise(*shape, holes=0.0):
    """With heavy tails. It is read-only, as a bundle's arrays may be."""
    rng = np.random.default_rng(shape)
    values = np.where(rng.random(shape) < holes, np.nan, rng.standard_t(2, shape))
    values = values.astype(np.float32)
    values.flags.writeable = False
    return values


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def features_of(z, count, signal):
    return Features(count, None, signal, signal, None, z, None)


@shapes
def test_means(rows, tags):
    scaled, usual, size = noise(rows, 5, tags), np.full(tags, 0.2, "f"), 1 + abs(noise(4, 5, tags))
    soft = np.arcsinh(scaled.astype(float) / 4)
    soft[:, JITTER] = abs(soft[:, JITTER]) - usual
    means = 4 * np.sinh(
        [[soft[: row + 1][-n:].sum(0) / n for row in range(rows)] for n in (1, 4, 16, 32)]
    )
    means[:, :, JITTER] = means[:, :, JITTER].clip(0)
    assert_close(plain_means(scaled, usual), means)

    for shorter, longer in pairwise(means):
        longer[:] = longer.clip(np.minimum(1.5 * shorter, 0), np.maximum(1.5 * shorter, 0))
    for count in (0, 1, rows):
        expected = means.swapaxes(0, 1)[rows - count :] / size
        assert_close(sized_means(scaled, usual, count, size), expected)
    with pytest.raises(IndexError):
        sized_means(scaled, usual, rows + 1, size)


@shapes
def test_residuals_that_rest_on_no_other_tag(small_bundle, rows, tags):
    standard = noise(rows, tags, holes=0.1).astype(float)
    standard[50:80, 0] = np.nan
    values = np.ma.masked_invalid(np.vstack([np.full((216, tags), np.nan), standard]))
    expected = np.zeros((rows, 5, tags))
    for own, row in zip(expected, range(216, len(values)), strict=True):
        before, last, now = values[row - 2 : row + 1].data
        past = [values[: row + 1 - back][-16:].mean(0).filled(np.nan) for back in (4, 200)]
        own[LEVEL], own[JITTER] = now, now - 2 * last + before
        own[RECENT] = now - now.clip(np.min(past, 0), np.max(past, 0))
    for count in (1, rows):
        found = small_bundle.ensemble.profile.residuals.own(standard, count)
        assert_close(found, np.nan_to_num(expected[-count:]))


def test_residuals_that_rest_on_the_others(small_bundle):
    residuals, standard = small_bundle.ensemble.profile.residuals, noise(30, 4, holes=0.1)
    standard, aside = standard.astype(float), np.arange(4) == 1
    standard[:, aside] = np.nan
    own = noise(30, 5, 4)
    expected = own * ~aside
    for basis in (BALANCE, MOTION):
        expected[:, basis] = residuals.on(basis, standard, slice(None))
    assert_close(residuals.related(own, residuals.steady(standard, 30), aside), expected)


def frozen_nats(values, longest, coarse, rest):
    """Of the last of one tag's values."""
    read = [(age, value) for age, value in enumerate(values[::-1][:257]) if not np.isnan(value)]
    if np.isnan(values[-1]) or values[-1] == rest or longest > 127:
        return 0
    steps = [(age, abs(newer - older)) for (age, newer), (_, older) in pairwise(read)]
    run = next((n for n, (age, step) in enumerate(steps) if step or age >= 248), len(steps))
    recent = [step for age, step in steps if step and age < 128]
    telling = min(recent) <= coarse if recent else run >= 64
    return 5 * np.log(max(run / (2 * longest + 2), 1)) if telling and run >= 8 else 0


@pytest.mark.parametrize("rows", [1, 12, 420])
def test_the_frozen_guard(small_bundle, rows):
    """One tag freezes, one is rounded coarsely, one comes to rest, and one is frozen throughout."""
    values = noise(420, 4).astype(float)
    values[:, 1] = values[:, 1].round()
    values[100:400, :3], values[:, 3] = 7, 3
    values[np.isnan(noise(420, 4, holes=0.05))] = np.nan
    values, longest, coarse = values[:rows], np.array([0.0, 2, 2, 20]), np.full(4, 0.5)
    rests = np.array([[np.nan] * 4, [np.nan, np.nan, 7, np.nan]])
    guards = small_bundle.ensemble.guards
    guards = replace(guards, longest_run=longest, coarse=coarse, rests=rests, certainty=20.0)
    tags = list(zip(values.T, longest, coarse, rests[1], strict=True))
    expected = [[frozen_nats(own[: row + 1], *how) for own, *how in tags] for row in range(rows)]
    assert np.any(expected, 0).tolist() == [rows > 100] * 2 + [False, rows > 100]
    for count in (1, rows):
        found = guards.by_rule(Signals(count, Baseline.new(4), values, values))[Rule.FROZEN]
        assert_close(found, np.minimum(expected[-count:], 20))


@shapes
def test_linear_evidence_and_the_sums_of_a_baseline(rows, tags):
    z, residuals, baseline = noise(rows, 4, 5, tags), noise(rows, 5, tags), Baseline.new(tags)
    odds = np.square(1 + z.astype(float) ** 2 / 4).mean((1, 2))
    assert_close(Linear().evidence(features_of(z, rows, None)), np.log(odds))

    for part in (slice(0), slice(rows)):
        baseline.observe(z[part], residuals[part], np.ones((rows, tags), bool)[part])
    beyond = np.maximum(abs(z[:, 0, BALANCE]).max(1, keepdims=True) / _FURTHEST, 1)
    assert_close(baseline.pull[LEVEL], z[:, 0, LEVEL].clip(-_FURTHEST, _FURTHEST).sum(0))
    assert_close(baseline.pull[BALANCE], (residuals[:, BALANCE] / beyond).sum(0))
    assert_close(baseline.unusual, (abs(z[:, 1]) > _LIVELY).sum(0))


@shapes
def test_the_samples_of_the_networks(rows, tags):
    z, signal, count = noise(rows, 4, 5, tags), noise(rows, tags, holes=0.2), min(rows, 35)
    features, neighbours = features_of(z, count, signal), neural.nearest(noise(tags, tags))
    stirring = neural.stirring(features)
    np.testing.assert_array_equal(stirring, (abs(z[-count:]).max((1, 2)) > 2.5).nonzero())
    soft = np.log1p(z.astype(float) ** 2 / 4)
    plant, expected = 2 * soft.max(2).mean(-1), []
    for row, tag in zip(stirring[0] + rows - count, stirring[1], strict=True):
        earlier = [max(row - back, 0) for back in (8, 4, 0)]
        parts = [(row if np.isnan(signal[at, tag]) else at, tag) for at in earlier]
        parts += [(row, other) for other in neighbours[tag]]
        expected.append([[*soft[at, ..., of].ravel(), *plant[at]] for at, of in parts])
    assert_close(neural.samples(features, neighbours, *stirring), expected)


@pytest.mark.parametrize(("row", "tag", "neighbour"), [(5, 0, 0), (0, 2, 0), (0, 0, 2)])
def test_no_sample_is_read_from_beyond_the_features(row, tag, neighbour):
    features = features_of(noise(5, 4, 5, 2), 5, noise(5, 2))
    with pytest.raises(IndexError):
        neural.samples(features, np.full((2, 3), neighbour), np.array([row]), np.array([tag]))
