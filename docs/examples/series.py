"""LNT: a score for every row of a time series."""

import numpy as np
from sklearn.metrics import roc_auc_score

from ntlstream import LNT

rng = np.random.default_rng(0)
phase = np.arange(3000) / 8
level, flow = 3 + np.sin(phase), 50 + 10 * np.cos(phase)
rows = rng.normal(np.column_stack([level, flow, flow**2 / 100]), [0.02, 0.2, 0.2])

history, new = rows[:2000], rows[2000:]
frozen = (np.arange(len(new)) // 100) == 6
new[frozen, 1] = new[599, 1]  # the flow meter sticks for 100 rows

scores = LNT(random_state=0).fit(history).decision_function(new)
print(f"AUC {roc_auc_score(frozen, scores):.2f}")
