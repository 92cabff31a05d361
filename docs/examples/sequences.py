"""NTL on whole sequences: each sample is one backwash of a filter."""

import numpy as np
from sklearn.metrics import roc_auc_score

from ntlstream import NTL

rng = np.random.default_rng(0)


def backwashes(count, clearing):
    """(count, 24 minutes, flow and turbidity). A fouled filter takes longer to run clear."""
    minute, strength = np.arange(24), rng.uniform(0.9, 1.1, (count, 1))
    flow = 300 * strength * np.minimum(minute / 4, 1)
    turbidity = 40 * strength * np.exp(-minute / clearing)
    return rng.normal(np.stack([flow, turbidity], -1), [5, 1])


model = NTL(steps=150, random_state=0).fit(backwashes(100, clearing=5))
scores = model.decision_function(np.concatenate([backwashes(50, 5), backwashes(50, 8)]))
print(f"AUC {roc_auc_score([0] * 50 + [1] * 50, scores):.2f}")
