"""NTL on images: their pixels, or a pretrained network's features of them (2.3.4, 2.3.5)."""

from typing import Any

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import nn
from torch.nn import functional as fn

from ntlstream.library.estimator import Contamination, Estimator, Pace, Seed
from ntlstream.library.exposure import Strategy
from ntlstream.library.remoteness import remoteness
from ntlstream.library.samples import Samples, numbers, regular
from ntlstream.library.scaling import Scaling
from ntlstream.models.layers import Form
from ntlstream.models.losses import Losses
from ntlstream.models.ntl import ImageNtl, RowNtl
from ntlstream.records import Floats, Ints

SMOOTHING = 4  # pixels
_SMALLEST = 3  # pixels a side; the transformations normalise an image of half the size


class ImageNTL(Estimator):
    """The thesis's NTL-I. X is (images, height, width), or (images, height, width, colours)."""

    def __init__(
        self,
        *,
        contamination: Contamination = 0.0,
        strategy: Strategy = "loe-soft",
        form: Form = "residual",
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
        grey = ("images", "height", "width")
        pixels = numbers(X, "X", grey, (*grey, "colours"))
        if min(pixels.shape[1:3]) < _SMALLEST or min(pixels.shape[1:3]) <= 4 < pixels[0, 0, 0].size:
            raise ValueError(
                f"X has shape {pixels.shape}. Give images of at least {_SMALLEST} by {_SMALLEST} "
                "pixels, with any colours last, e.g. np.moveaxis(X, 1, -1)."
            )
        return regular(pixels.reshape(*pixels.shape[:3], -1), 1)

    def _scaling(self, samples: Samples) -> Scaling:
        """Not by the median, which is the background in an image of one object."""
        centre = samples.values.mean(0, dtype=np.float64)
        return Scaling(centre, Scaling.as_a_whole(samples.values - centre).scale)

    def _sizes(self, samples: Samples) -> dict[str, Any]:
        halvings = max((max(samples.shape[:2]) - 1).bit_length() - 2, 2)  # down to 4 pixels a side
        sizes = {"shape": samples.shape, "views": int(self.views), "form": self.form}
        return sizes | {"mask": 8, "encoder": (16, *[32] * (halvings - 1)), "embedding": 64}

    def _network(self, sizes: dict[str, Any]) -> nn.Module:
        return ImageNtl(**sizes)

    def _pace(self, samples: Samples) -> Pace:
        return Pace(300, 16, 4e-3)

    def _losses(self, samples: Samples, chosen: Ints) -> Losses:
        losses: Losses = self.network_(samples.stacked(chosen).view(len(chosen), *samples.shape))
        return losses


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

    def _remoteness(
        self, samples: Samples, share: float, rng: np.random.Generator
    ) -> Floats | None:
        """Unaided, a network soon learns a fault that lasts for many frames as normal."""
        return remoteness(samples.values, share, rng) if len(samples.grid) == 1 else None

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
