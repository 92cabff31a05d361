"""OCGTL and MOCC on graphs of different sizes: ring mains, of which some are cut."""

import numpy as np
from sklearn.metrics import roc_auc_score

from ntlstream import MOCC, OCGTL

rng = np.random.default_rng(0)


def ring_main(cuts):
    """Each node's pressure as (nodes, 1), and the pipes as (edges, 2)."""
    nodes = rng.integers(8, 11)
    pipes = [(node, (node + 1) % nodes) for node in range(nodes)]
    return rng.normal(4, 0.1, (nodes, 1)), rng.permutation(pipes)[cuts:]


history = [ring_main(cuts=0) for _ in range(200)]
new = [ring_main(cuts) for cuts in [0] * 50 + [2] * 50]

for method in (OCGTL, MOCC):
    scores = method(steps=100, random_state=0).fit(history).decision_function(new)
    print(f"AUC {roc_auc_score([0] * 50 + [1] * 50, scores):.2f} with {method.__name__}")
