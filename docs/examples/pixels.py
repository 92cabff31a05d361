"""ImageNTL: which washer is misshapen? It learns from the pixels, with no pretrained network."""

import numpy as np
from sklearn.metrics import roc_auc_score

from ntlstream import ImageNTL

rng = np.random.default_rng(0)


def washers(chipped):
    """(images, 16, 16) from 0 to 255. Each lies a little differently, under its own light."""
    centres, light = (
        rng.normal(7.5, 0.3, (2, len(chipped), 1, 1)),
        rng.uniform(150, 200, len(chipped)),
    )
    y, x = np.mgrid[:16, :16][:, None] - centres
    ring = np.exp(-((np.hypot(x, y) - 5) ** 2) / 3)
    chip = np.cos(np.arctan2(y, x) - rng.uniform(0, 7, (len(chipped), 1, 1))) > 0.9
    ring[chip & chipped[:, None, None]] = 0
    return rng.normal(30 + light[:, None, None] * ring, 5).astype(np.uint8)


history, chipped = washers(np.zeros(200, bool)), np.arange(60) < 20
scores = ImageNTL(steps=100, random_state=0).fit(history).decision_function(washers(chipped))
print(f"AUC {roc_auc_score(chipped, scores):.2f}")
