"""LNT: a score for every row of a time series, its anomalous regions, and its learned views."""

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

model = LNT(random_state=0).fit(history)
scores = model.decision_function(new)
print(f"AUC {roc_auc_score(frozen, scores):.2f}")
regions = model.regions(new, shortest=10)
print("Anomalous rows:", regions)

rebuilt, *views = model.decode_views(history)  # each is (time, features), in the history's units
for number, view in enumerate(views, 1):
    print(f"View {number} scales the features' swings by {(view.std(0) / rebuilt.std(0)).round(2)}")
