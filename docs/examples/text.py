"""TextNTL on log lines.

So that it needs no download, each word's embedding here is random. On real text use a pretrained
encoder's, as tools/thesis/extractors.py does.
"""

from collections import defaultdict

import numpy as np
from sklearn.metrics import roc_auc_score

from ntlstream import TextNTL

rng = np.random.default_rng(0)
vocabulary = defaultdict(lambda: rng.normal(size=32))
ROUTINE = ["started", "stopped by operator", "set to automatic", "reached its set point"]
TROUBLE = ["tripped on overload", "failed to start", "lost its signal"]


def lines(count, events):
    """A list of (tokens, 32)."""
    units = rng.choice(["intake pump", "dosing pump", "mixer", "outlet valve"], count)
    texts = [f"{unit} {rng.choice(events)}" for unit in units]
    return [np.array([vocabulary[word] for word in text.split()]) for text in texts]


model = TextNTL(steps=100, random_state=0).fit(lines(300, ROUTINE))
scores = model.decision_function(lines(50, ROUTINE) + lines(50, TROUBLE))
print(f"AUC {roc_auc_score([0] * 50 + [1] * 50, scores):.2f}")
