"""OCPool, and what a graph's size adds to OCGTL."""

import math

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.svm import OneClassSVM

from ntlstream import OCGTL, OCPool
from ntlstream.models.graph import GraphNtl


def rings(seed, count, fewest, most):
    """Each node is of one of three kinds."""
    rng = np.random.default_rng(seed)
    return [
        (np.eye(3)[rng.integers(3, size=n)], [(node, (node + 1) % n) for node in range(n)])
        for n in rng.integers(fewest, most + 1, count)
    ]


def test_ocpool_is_a_one_class_svm_on_the_sums_of_equation_3_16():
    history, new = rings(0, 200, 10, 30), rings(1, 20, 3, 40)
    z, new_z = (np.array([sum(nodes) for nodes, _ in graphs]) for graphs in (history, new))
    svm = OneClassSVM(nu=0.1, gamma=1 / np.trace(np.cov(z.T, bias=True))).fit(z)
    model = clone(OCPool())
    outside = svm.support_[svm.dual_coef_[0] == 1]  # the other support vectors lie on the boundary
    assert model.fit_predict(history).nonzero()[0].tolist() == outside.tolist()
    assert 0 < model.labels_.mean() <= 0.1
    without_edges = [(nodes, []) for nodes, _ in new]
    assert model.decision_function(without_edges) == pytest.approx(-svm.decision_function(new_z))
    assert (model.predict(new) == (svm.predict(new_z) == -1)).all()


def test_units_do_not_matter_to_ocpool():
    rng = np.random.default_rng(0)
    graphs = [(rng.normal(4, 1, (n, 2)), []) for n in rng.integers(3, 9, 50)]
    other = OCPool().fit([(nodes * [1e6, 1e-3], edges) for nodes, edges in graphs])
    assert other.decision_scores_ == pytest.approx(OCPool().fit(graphs).decision_scores_, abs=1e-2)


@pytest.mark.parametrize("value", [1, 4.1, 0.3])
@pytest.mark.parametrize("most", [9, 10])
def test_ocpool_passes_the_usual_sizes_where_many_graphs_share_a_sum(most, value):
    history = [(np.full((n, 1), value), []) for n in np.arange(200) ** 2 % 7 % (most - 7) + 8]
    model = OCPool().fit(history)
    assert not model.labels_.any()
    assert model.predict([(np.full((n, 1), value), []) for n in (7, 8, 11)]).tolist() == [1, 0, 1]


def test_ocpool_takes_neither_rounding_nor_an_offset_for_a_spread():
    rng = np.random.default_rng(0)
    shuffled = [(rng.permutation([[0.1], [0.7], [0.2]]), []) for _ in range(50)]
    assert not OCPool().fit_predict(shuffled).any()
    nodes = rng.normal(size=(100, 9, 2))
    near, far = (OCPool().fit([(each + offset, []) for each in nodes]) for offset in (0, 1e9))
    assert far.decision_scores_ == pytest.approx(near.decision_scores_, abs=1e-2)
    assert far.n_features_in_ == 2


def test_ocpool_names_wrong_input():
    graphs = rings(0, 9, 3, 5)
    with pytest.raises(NotFittedError):
        OCPool().predict(graphs)
    with pytest.raises(ValueError, match="nu is 10"):
        OCPool(nu=10).fit(graphs)
    with pytest.raises(ValueError, match="X has 2 features, but OCPool is expecting 3"):
        OCPool().fit(graphs).predict([(np.ones((4, 2)), [])])


@pytest.mark.parametrize(("nodes", "deviations"), [(2, 2), (8, 0), (12, 1), (64, 3)])
@torch.no_grad()
def test_a_size_costs_its_squared_deviations_beyond_the_first(nodes, deviations):
    graph = torch.randn(1, nodes, 3), torch.ones(nodes, nodes)
    plain, sized = GraphNtl(3, "ocgtl"), GraphNtl(3, "ocgtl", log_nodes=(math.log(8), math.log(2)))
    sized.load_state_dict(plain.state_dict())
    added = (sized(*graph).normal - plain(*graph).normal).item()
    assert added == pytest.approx(0.03 * max(deviations**2 - 1, 0), abs=1e-4)


def test_ocgtl_finds_a_graph_that_is_too_small():
    model = OCGTL(steps=60, random_state=0).fit(rings(0, 60, 16, 22))
    scores = model.decision_function(rings(1, 30, 16, 22) + rings(2, 30, 5, 7))
    assert roc_auc_score(np.arange(60) >= 30, scores) > 0.95
