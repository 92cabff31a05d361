"""Neural Transformation Learning on rows and on whole sequences (thesis 2.3.2 and 2.3.3)."""

from typing import Any

import numpy as np
from torch import nn

from ntlstream.library.estimator import Contamination, Estimator, Pace, Seed
from ntlstream.library.exposure import Strategy
from ntlstream.library.remoteness import remoteness
from ntlstream.library.samples import Samples, numbers, regular
from ntlstream.library.scaling import Scaling
from ntlstream.models.layers import Form
from ntlstream.models.losses import Losses
from ntlstream.models.ntl import RowNtl, SequenceNtl, anchored
from ntlstream.records import Floats, Ints

_LINEAR = 3  # deviations; beyond about that, a value grows only as its logarithm
_FEW_ROWS = 40  # for each feature


class NTL(Estimator):
    """X is a table, (samples, features), or whole sequences, (samples, time, features).

    >>> scores = NTL(contamination=0.1, random_state=0).fit(history).decision_function(new)
    """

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
        values = numbers(X, "X", ("samples", "features"), ("samples", "time", "features"))
        return regular(values, 1, X)

    def _scaling(self, samples: Samples) -> Scaling:
        if len(samples.shape) == 1:
            return Scaling.sparing_rarities(samples.values)
        return super()._scaling(samples)

    def _sizes(self, samples: Samples) -> dict[str, Any]:
        features = samples.shape[-1]
        sizes = {"width": features + 1, "views": int(self.views), "form": self.form}
        if len(samples.shape) == 1:
            hidden = min(max(features // 8, 32), 128)
            # Few rows cannot teach a narrow encoder what to keep, so theirs keeps everything.
            layers = (128, 128) if len(samples) < _FEW_ROWS * features else (hidden,) * 3
            return sizes | {"mask": 32, "encoder": layers, "anchor": 8}
        length = samples.shape[0]
        stem = min(max(2 * features, 16), 64)  # the score is blind to what this layer drops
        encoder = (stem, *[32] * min(max((length - 1).bit_length() - 1, 1), 4))
        return sizes | {
            "length": length,
            "encoder": encoder,
            "kernel": 4,
            "embedding": 32,
            "anchor": 4,
        }

    def _network(self, sizes: dict[str, Any]) -> nn.Module:
        sizes = {name: each for name, each in sizes.items() if name != "anchor"}
        return SequenceNtl(**sizes) if "length" in sizes else RowNtl(**sizes)

    def _pace(self, samples: Samples) -> Pace:
        if len(samples.shape) > 1:
            return Pace(400, 16, 6e-3)
        return Pace(min(max(round(15 * len(samples) ** 0.5), 150), 2500), 128, 6e-3)

    def _remoteness(
        self, samples: Samples, share: float, rng: np.random.Generator
    ) -> Floats | None:
        is_table = len(samples.shape) == 1
        return remoteness(np.arcsinh(samples.values / _LINEAR), share, rng) if is_table else None

    def _losses(self, samples: Samples, chosen: Ints) -> Losses:
        x = samples.stacked(chosen).view(len(chosen), *samples.shape)
        tamed = _LINEAR * (x / _LINEAR).asinh()
        losses: Losses = self.network_(anchored(tamed, self.sizes_["anchor"]))
        return losses
