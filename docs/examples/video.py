"""LOE on video frames (thesis 4.1.2.4): learn from footage in which nobody marked the faults.

So that it needs no download, a frame's features here are its spectrum. On real footage use a
pretrained network's, as tools/thesis/extractors.py gives them.
"""

import numpy as np
from sklearn.metrics import roc_auc_score

from ntlstream import FeatureNTL

rng = np.random.default_rng(0)
y, x = np.mgrid[:16, :32]


def clip(fallen):
    """20 frames of three bottles on a conveyor. One of them may lie on its side."""
    frames, travel = rng.normal(0.2, 0.05, (20, 16, 32)), np.arange(20)[:, None, None]
    for bottle, start in enumerate(rng.uniform([0, 11, 22], [5, 16, 27])):
        length, width = rng.uniform([8, 2], [11, 3])
        height, width = (width, length) if fallen and bottle == 0 else (length, width)
        frames += rng.uniform(0.4, 0.7) * (((x - start - travel) % 32 < width) & (y > 14 - height))
    return frames


def footage(clips, share):
    """Each frame's features, and whether it shows a fault."""
    fallen = rng.permutation(clips) < share * clips
    frames = np.concatenate([clip(each) for each in fallen])
    spectra = np.abs(np.fft.rfft2(frames - frames.mean((1, 2), keepdims=True)))
    return spectra[:, :8, :8].reshape(len(frames), -1), fallen.repeat(20)


(history, _), (new, faulty) = footage(60, 0.2), footage(40, 0.5)
loe, blind = (
    FeatureNTL(contamination=0.2, strategy=strategy, steps=200, random_state=0).fit(history)
    for strategy in ("loe-soft", "blind")
)
with_loe, without = (roc_auc_score(faulty, each.decision_function(new)) for each in (loe, blind))
print(f"AUC {with_loe:.2f} with LOE, and {without:.2f} blind")
