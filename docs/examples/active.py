"""ALOE: ten answers from an operator, in place of a guess at the contamination."""

import numpy as np
from sklearn.metrics import roc_auc_score

from ntlstream import NTL

rng = np.random.default_rng(0)


def readings(count):
    """Six tags. A fault that keeps coming back moves two of them."""
    faulty = rng.random(count) < 0.1
    return rng.normal(size=(count, 6)) + np.outer(faulty, [4, -4, 0, 0, 0, 0]), faulty


(history, operator_knows), (new, faulty) = readings(1000), readings(500)
model = NTL(contamination="auto", random_state=0)
answers = {row: operator_knows[row] for row in model.query(history, 10)}
model.fit(history, answers=answers)

print(f"AUC {roc_auc_score(faulty, model.decision_function(new)):.2f}")
print(f"contamination {model.contamination_:.2f}, in truth {operator_knows.mean():.2f}")
