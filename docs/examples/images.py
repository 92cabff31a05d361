"""FeatureNTL and PatchNTL: which camera frame shows a defect, and where?

So that it needs no download, features here are spectra and pixels. On real images use a pretrained
network's, as tools/thesis/heat_map.py does.
"""

import numpy as np
from sklearn.metrics import roc_auc_score

from ntlstream import FeatureNTL, PatchNTL

rng = np.random.default_rng(0)


def frames(count):
    """A ribbed belt, (count, 64, 64)."""
    ribs = np.sin(np.arange(64) + rng.uniform(0, 7, (count, 1, 1)))
    return rng.normal(ribs, 0.1, (count, 64, 64))


def features(images):
    """(images, features)"""
    return np.abs(np.fft.rfft(images, axis=1)).mean(2)


def feature_map(images):
    """(images, 16, 16, features)"""
    return images.reshape(-1, 16, 4, 16, 4).swapaxes(2, 3).reshape(-1, 16, 16, 16)


history, new, defect = frames(60), frames(20), np.zeros((20, 64, 64), bool)
defect[:10, 12:28, 36:52] = True
new[defect] = new.swapaxes(1, 2)[defect]  # a piece of belt with its ribs the wrong way

model = FeatureNTL(steps=100, random_state=0).fit(features(history))
scores = model.decision_function(features(new))
print(f"AUC {roc_auc_score(defect.any((1, 2)), scores):.2f} over frames")

model = PatchNTL(steps=200, random_state=0).fit(feature_map(history[:10]))
heat = model.heat_map(feature_map(new), size=(64, 64))
print(f"AUC {roc_auc_score(defect.ravel(), heat.ravel()):.2f} over pixels")
