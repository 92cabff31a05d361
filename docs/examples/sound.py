"""WaveLNT: when did a gearbox rumble? It learns from the waveform itself."""

import numpy as np
from sklearn.metrics import roc_auc_score

from ntlstream import WaveLNT

RATE = 16_000
rng = np.random.default_rng(0)
time = np.arange(14 * RATE) / RATE
turns = 49 * time + 0.3 * np.sin(2 * time)  # the shaft's speed wanders
sound = rng.normal(sum(np.sin(2 * np.pi * order * turns) for order in (2, 7, 23)), 0.3)

rumbling = (time >= 12) & (time < 12.3)
sound += 2 * rumbling * np.sin(2 * np.pi * 35 * time)
history, new = sound[: 10 * RATE], sound[10 * RATE :]

model = WaveLNT(steps=150, random_state=0).fit(history)
scores = model.decision_function(new)  # one for each frame of model.sizes.hop samples
print(f"AUC {roc_auc_score(rumbling[10 * RATE :: model.sizes.hop], scores):.2f}")
for start, stop in model.regions(new):
    print(f"Anomalous from {10 + start / RATE:.2f} s to {10 + stop / RATE:.2f} s")
