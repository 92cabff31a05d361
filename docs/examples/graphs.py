"""OCGTL, MOCC and OCPool on graphs of different sizes: ring mains, of which some are cut."""

import numpy as np
from sklearn.metrics import roc_auc_score

from ntlstream import MOCC, OCGTL, OCPool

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

# OCPool reads no edge, so it cannot see a cut. It does see a ring that has lost all but five nodes.
shrunk = [(nodes[:5], [(0, 1), (1, 2), (2, 3), (3, 4), (4, 0)]) for nodes, _ in new[50:]]
scores = OCPool().fit(history).decision_function(new[:50] + shrunk)
print(f"AUC {roc_auc_score([0] * 50 + [1] * 50, scores):.2f} with OCPool")
