"""One contract that every member of the suite keeps."""

from typing import get_args

import numpy as np
import pytest
import torch
from ntlstream.detection.detectors.neural.network import SPAN
from ntlstream.training.networks.members import GraphMember, build

from ntlstream.config.schema import MemberName
from ntlstream.models.fit import fit, joint_loss

TAGS = 5


@pytest.fixture(params=get_args(MemberName))
def member(request):
    torch.manual_seed(0)
    built = build(request.param, TAGS).eval()
    if isinstance(built, GraphMember):
        built.connect(np.eye(TAGS) + 0.2)
    return built


@pytest.fixture
def inputs():
    return np.random.default_rng(0).normal(size=(200, 3, TAGS)).astype(np.float32)


def test_it_gives_two_losses_and_an_embedding_a_sample(member, inputs):
    normal, anomalous, embedding = member.network().assess(inputs, np.arange(20, 60))
    assert normal.shape == anomalous.shape == embedding.shape[:1] == (40,)
    assert (normal > 0).all()
    assert (anomalous > 0).all()
    assert np.isfinite(embedding).all()
    assert len(np.unique(normal)) == 40


def test_it_scores_in_numpy_as_it_learnt_in_torch(member, inputs):
    with torch.no_grad():
        for weight in member.parameters():  # so that no scale is 1 and no shift 0
            weight += 0.05 * torch.randn_like(weight)
        network, rows = member.network(), np.arange(20, 200)
        samples = inputs[rows[:, None] + np.arange(-network.lead, 1)]
        learnt = member(torch.from_numpy(samples))
    for scored, expected in zip(network.assess(inputs, rows), learnt, strict=False):
        np.testing.assert_allclose(scored, expected, rtol=2e-4, atol=2e-5)


def test_a_sample_depends_on_its_own_rows_alone(member, inputs):
    network = member.network()
    together = network.assess(inputs, np.arange(20, 200))[0]
    scattered = network.assess(inputs, np.array([20, 100, 199]))[0]
    assert scattered == pytest.approx(together[[0, 80, 179]], rel=1e-4)
    inputs[: 100 - network.lead] = inputs[101:] = 7
    assert network.assess(inputs, np.array([100]))[0] == pytest.approx(together[80], rel=1e-4)


@pytest.mark.parametrize("value", [0, 8, -8])
def test_flat_input_gives_finite_scores(member, inputs, value):
    network = member.network()
    normal = network.assess(np.full_like(inputs, value), np.array([50]))[0]
    assert np.isfinite(network.log_odds(normal)).all()


def test_the_two_losses_teach_it_to_tell_faults_from_normal(member):
    def batch():
        windows, labels = torch.randn(32, SPAN, 3, TAGS), torch.zeros(32, SPAN)
        windows[16:, :, :, 2] += 3
        labels[16:] = 1
        return windows, labels

    for _ in fit(member, lambda: joint_loss(*member.lesson(*batch())), steps=60):
        pass
    losses, labels = member.lesson(*batch())
    assert losses.normal[labels == 1].quantile(0.1) > losses.normal[labels == 0].quantile(0.9)


def test_graph_edges_join_the_tags_that_move_together():
    member, precision = build("mocc", 6), np.eye(6)
    precision[0, 5] = precision[5, 0] = -0.8
    member.connect(precision)
    assert member.edges.nonzero().tolist() == [[0, 5], [5, 0]]
