"""Local Neural Transformations on sound and vibration: a score for every frame (thesis 3.1.3)."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from ntlstream.library.estimator import Contamination, Pace, Seed
from ntlstream.library.exposure import Exposure, Strategy
from ntlstream.library.samples import Array, Samples, numbers, regular
from ntlstream.library.series import OnSeries
from ntlstream.models.fit import LEARNING_RATE, fit
from ntlstream.models.lnt import StridedLnt
from ntlstream.models.losses import Losses
from ntlstream.models.sizes import SOUND, Sizes
from ntlstream.records import Ints

# Without both, DDCL makes all embeddings alike before CPC has learned anything (Proposition 7):
_CPC_FIRST = 0.3  # times the steps, on CPC alone
_CPC_WEIGHT = 0.5  # for each of the terms that DDCL sums


class WaveLNT(OnSeries):
    """X is one unbroken recording, (time,) or (time, channels).

    Each whole frame of `sizes.hop` rows gets a score, which rests on its last row and the
    `sizes.lead` before it. The first frames have too little past, and repeat the first full score.
    """

    _linear = 3

    def __init__(
        self,
        *,
        contamination: Contamination = 0.0,
        strategy: Strategy = "loe-soft",
        sizes: Sizes = SOUND,
        steps: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.contamination = contamination
        self.strategy = strategy
        self.sizes = sizes
        self.steps = steps
        self.random_state = random_state

    def _samples(self, X: Any) -> Samples:
        wave = numbers(X, "X", ("time",), ("time", "channels"))
        sizes = self.network_.sizes if hasattr(self, "network_") else self.sizes
        frames, fewest = len(wave) // sizes.hop, sizes.lead // sizes.hop + 1
        if frames < fewest:
            raise ValueError(
                f"X has shape {wave.shape}. Give a recording of at least {fewest * sizes.hop} "
                "rows, as (time,) or (time, channels)."
            )
        return regular(wave[: frames * sizes.hop].reshape(frames, sizes.hop, -1), 1, X)

    def _network(self, sizes: dict[str, Any]) -> nn.Module:
        return StridedLnt(self.n_features_in_, Sizes(**sizes))

    def _pace(self, samples: Samples) -> Pace:
        return Pace(500, 64, LEARNING_RATE)

    def _steps(self, samples: Samples, exposure: Exposure) -> Iterator[float]:
        steps = math.ceil(_CPC_FIRST * (self.steps or self._pace(samples).steps))
        for _ in fit(self.network_, partial(self._cpc, samples, exposure), steps):
            pass
        return super()._steps(samples, exposure)

    def _cpc(self, samples: Samples, exposure: Exposure) -> Tensor:
        predictive = self._losses(samples, exposure.draw(self._pace(samples).batch)).predictive
        assert predictive is not None
        return predictive.mean()

    def _windows(self, samples: Samples, chosen: Ints) -> Array:
        """Any stand-in for the time before a waveform would sound like a fault."""
        sizes = self.network_.sizes
        return super()._windows(samples, np.maximum(chosen, sizes.lead // sizes.hop))

    def _of_windows(self, windows: Array) -> Losses:
        losses, sizes = super()._of_windows(windows), self.network_.sizes
        if losses.predictive is None:
            return losses
        weight = _CPC_WEIGHT * sizes.views * sizes.horizons
        return losses._replace(predictive=weight * losses.predictive)
