"""The library's additions to the models and losses, against the thesis written out."""

import math

import numpy as np
import pytest
import torch

from ntlstream import MOCC, OCGTL
from ntlstream.library.exposure import Exposure
from ntlstream.models.graph import GraphNtl
from ntlstream.models.losses import Losses, contrast, normal_loss
from ntlstream.models.ntl import TokenNtl


@pytest.mark.parametrize(
    ("strategy", "latent"), [("loe-hard", 1), ("loe-soft", 0.5), ("blind", 0), ("refine", None)]
)
def test_a_batchs_loss_is_equation_4_10(strategy, latent):
    # Sample 1 ranks first by eq. 4.4, though sample 0 has the higher normal loss.
    normal, anomalous = [9.0, 8, 1, 2, 3, 5], [8.0, 2, 7, 6, 4, 1]
    exposure = Exposure(np.arange(4), {4: False, 5: True}, strategy, np.random.default_rng(0))
    assert sorted(exposure.draw(9)) == [0, 1, 2, 3]
    exposure.begin(contamination=2 / 6, samples=6)
    assert sorted(exposure.draw(9)[4:]) == [4, 5]
    loss = exposure.loss(Losses(torch.tensor(normal), torch.tensor(anomalous), None), np.arange(6))
    rest = [9, 1, 2] + ([] if latent is None else [(1 - latent) * 8 + latent * 2])
    assert loss.item() == pytest.approx(np.mean(rest) + (3 + 1) / 2)


@torch.no_grad()
def test_attention_pooling_is_equation_2_18():
    model = TokenNtl(4, views=3, mask=5, encoder=(6, 3), form="multiplicative")
    texts = [torch.randn(2, 4), torch.randn(3, 4)]
    losses = model(torch.cat(texts), torch.tensor([[1.0, 1, 0, 0, 0], [0, 0, 1, 1, 1]]))
    w1, w2 = model.attention[0].weight.T, model.attention[2].weight.T
    for x, loss in zip(texts, losses.normal, strict=True):
        attention = ((x @ w1).tanh() @ w2).sigmoid()
        views = [x, *(mask.sigmoid() * x for mask in model.transformations(x))]
        z = model.encoder(torch.stack([(attention * view).sum(0) for view in views]))
        assert loss.item() == pytest.approx(normal_loss(contrast(z[:, 1:], z[:, :1])).item(), 1e-3)


@pytest.mark.parametrize("method", [OCGTL, MOCC])
@torch.no_grad()
def test_packed_graphs_score_as_each_does_alone_with_its_adjacency_matrix(method):
    rng = np.random.default_rng(0)
    edges = [[(0, 1), (1, 0), (2, 1)], [], [(3, 0), (0, 1), (1, 1)], [(0, 1)]]
    graphs = [(rng.integers(2, size=(n, 2)), e) for n, e in zip((3, 1, 4, 2), edges, strict=True)]
    with torch.enable_grad():
        model = method(steps=2, random_state=0).fit(graphs)
    for (nodes, pairs), score in zip(graphs, model.decision_scores_, strict=True):
        adjacency = torch.zeros(len(nodes), len(nodes))
        for one, other in pairs:
            adjacency[one, other] = adjacency[other, one] = 1
        features = torch.tensor(np.c_[nodes, np.ones(len(nodes))]).float()
        assert model.network_(features[None], adjacency).normal.item() == pytest.approx(score, 1e-3)


@torch.no_grad()
def test_moccs_reach_is_one_more_negative_in_equation_3_15():
    model, graph = GraphNtl(3, "mocc", reach=0.3), (torch.randn(1, 4, 3), torch.ones(4, 4))
    z = model.embed(*graph)[0].double()
    expected = 0
    for k in range(1, 4):
        distances = [math.dist(z[k], z[other]) for other in range(4) if other != k] + [0.3]
        expected += distances[0] + 0.1 * math.log(sum(math.exp(-d / 0.1) for d in distances))
    assert model(*graph).normal.item() == pytest.approx(expected, 1e-3)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ((np.ones((3, 2)), [(0, 3)]), r"X\[4\]\[1\] names the node 3.*from 0 to 2"),
        ((np.ones((3, 2)), [(0, 1, 2), (1, 2, 0)]), r"Reshape your data to \(edges, 2\)"),
        ((np.ones((3, 5)), []), r"X\[4\] has 5 features, and X\[0\] has 2"),
        (np.ones((3, 2)), r"X\[4\] is no graph"),
        ((np.ones((3, 2)), None), r"X\[4\]\[1\] has shape \(\)"),
    ],
    ids=["node", "transposed", "features", "pair", "none"],
)
def test_a_wrong_graph_is_named(graph, message):
    with pytest.raises(ValueError, match=message):
        OCGTL().fit([(np.ones((2, 2)), [(0, 1)])] * 4 + [graph])
