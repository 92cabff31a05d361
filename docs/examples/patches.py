"""PatchNTL: where in a camera frame is the defect?

So that it needs no download, a patch's features here are its 16 pixels. On real images use a
pretrained network's feature map, as tools/thesis/heat_map.py does.
"""

import numpy as np
from sklearn.metrics import roc_auc_score

from ntlstream import PatchNTL

rng = np.random.default_rng(0)


def frames(count):
    """A ribbed belt, (count, 64, 64)."""
    ribs = np.sin(np.arange(64) + rng.uniform(0, 7, (count, 1, 1)))
    return rng.normal(ribs, 0.1, (count, 64, 64))


def features(images):
    """(images, 16, 16, features)"""
    return images.reshape(-1, 16, 4, 16, 4).swapaxes(2, 3).reshape(-1, 16, 16, 16)


new, defect = frames(1), np.zeros((1, 64, 64), bool)
defect[0, 12:28, 36:52] = True
new[defect] = new.swapaxes(1, 2)[defect]  # a piece of belt with its ribs the wrong way

model = PatchNTL(steps=200, random_state=0).fit(features(frames(10)))
heat = model.heat_map(features(new), size=(64, 64))
print(f"AUC {roc_auc_score(defect.ravel(), heat.ravel()):.2f} over pixels")
