"""NTL on a pretrained network's features: of whole images, and of their patches (2.3.4, 2.3.5)."""

from typing import Any

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import nn
from torch.nn import functional as fn

from ntlstream.library.estimator import Contamination, Estimator, Pace, Seed
from ntlstream.library.exposure import Strategy
from ntlstream.library.samples import Samples, numbers, regular
from ntlstream.library.scaling import Scaling
from ntlstream.models.layers import Form
from ntlstream.models.losses import Losses
from ntlstream.models.ntl import RowNtl
from ntlstream.records import Floats, Ints

SMOOTHING = 4  # pixels


class FeatureNTL(Estimator):
    """The thesis's NTL-F. X is (images, features).

    Unlike a table's columns, such features share a unit and a zero that means something, so they
    are neither centred nor scaled one by one.
    """

    def __init__(
        self,
        *,
        contamination: Contamination = 0.0,
        strategy: Strategy = "loe-soft",
        form: Form = "multiplicative",
        views: int = 9,
        steps: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.contamination = contamination
        self.strategy = strategy
        self.form = form
        self.views = views
        self.steps = steps
        self.random_state = random_state

    def _samples(self, X: Any) -> Samples:
        return regular(numbers(X, "X", ("images", "features")), 1, X)

    def _scaling(self, samples: Samples) -> Scaling:
        return Scaling.as_a_whole(samples.values)

    def _sizes(self, samples: Samples) -> dict[str, Any]:
        sizes = {"width": samples.shape[-1], "views": int(self.views), "form": self.form}
        return sizes | {"mask": 32, "encoder": (128, 128)}

    def _network(self, sizes: dict[str, Any]) -> nn.Module:
        return RowNtl(**sizes)

    def _pace(self, samples: Samples) -> Pace:
        return Pace(600, 32, 2e-3)

    def _losses(self, samples: Samples, chosen: Ints) -> Losses:
        losses: Losses = self.network_(samples.stacked(chosen)[:, 0])
        return losses


class PatchNTL(FeatureNTL):
    """X is (images, rows of patches, columns of patches, features). Each patch is a sample."""

    def heat_map(self, X: Any, size: tuple[int, int]) -> Floats:
        """(images, height, width): the patches' scores, stretched to `size` and smoothed."""
        if np.shape(size) != (2,) or np.array(size).dtype.kind not in "iu" or min(size) < 1:
            raise ValueError(f"size is {size!r}. Give the images' (height, width) in pixels.")
        scores = torch.from_numpy(self.decision_function(X))[:, None]
        stretched = fn.interpolate(scores, tuple(map(int, size)), mode="bilinear")[:, 0].numpy()
        return np.asarray(gaussian_filter(stretched, (0, SMOOTHING, SMOOTHING)))

    def _samples(self, X: Any) -> Samples:
        return regular(numbers(X, "X", ("images", "rows", "columns", "features")), 3)
