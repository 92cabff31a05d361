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
    assert model.fit_predict(history).mean() == pytest.approx(0.1, abs=0.04)
    without_edges = [(nodes, []) for nodes, _ in new]
    assert model.decision_function(without_edges) == pytest.approx(-svm.decision_function(new_z))
    assert (model.predict(new) == (svm.predict(new_z) == -1)).all()


def test_units_do_not_matter_to_ocpool():
    rng = np.random.default_rng(0)
    graphs = [(rng.normal(4, 1, (n, 2)), []) for n in rng.integers(3, 9, 50)]
    other = OCPool().fit([(nodes * [1e6, 1e-3], edges) for nodes, edges in graphs])
    assert other.decision_scores_ == pytest.approx(OCPool().fit(graphs).decision_scores_, abs=1e-2)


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
