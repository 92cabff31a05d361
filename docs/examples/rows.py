"""NTL on batch records, of which some in the history were bad and nobody knows which."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.metrics import roc_auc_score

from ntlstream import NTL

rng = np.random.default_rng(0)


def batches(count):
    """Flow, dose and pressure. One batch in ten has a dose that does not suit its flow."""
    flow, bad = rng.uniform(80, 120, count), rng.random(count) < 0.1
    dose = 0.02 * flow + rng.normal(0, 0.02, count) + bad * rng.uniform(0.2, 0.6, count)
    return np.column_stack([flow, dose, rng.normal(4e5, 1e4, count)]), bad


(history, _), (new, bad) = batches(1000), batches(500)
model = NTL(contamination=0.1, random_state=0).fit(history)

with TemporaryDirectory() as folder:
    model.save(Path(folder) / "batches.safetensors")
    model = NTL.load(Path(folder) / "batches.safetensors")

print(f"AUC {roc_auc_score(bad, model.decision_function(new)):.2f}")
print(f"{model.predict(new).sum()} flagged, {bad.sum()} bad")
