"""Local Neural Transformations: a score for every step of a time series (thesis 3.1)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ntlstream.library.estimator import Contamination, Pace, Seed
from ntlstream.library.exposure import Exposure, Strategy
from ntlstream.library.samples import Array, Samples, numbers, regular
from ntlstream.library.series import OnSeries
from ntlstream.models.fit import LEARNING_RATE, joint_loss
from ntlstream.models.lnt import Lnt
from ntlstream.models.sizes import PLANT, Sizes
from ntlstream.training.networks.exposure import steps_for
from ntlstream.training.networks.faults import inject

_NOISE = 0.1  # deviations
_MATERIAL = 0.5  # an injected fault that moves a row by fewer deviations gets no label


class LNT(OnSeries):
    """X is (time, features), evenly spaced. A row's score rests on it and `sizes.lead` before it.

    `inject_faults` also teaches it made-up faults, as the daemon does. Without that it has the
    thesis's losses alone.
    """

    def __init__(
        self,
        *,
        contamination: Contamination = 0.0,
        strategy: Strategy = "loe-soft",
        inject_faults: bool = True,
        sizes: Sizes = PLANT,
        steps: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.contamination = contamination
        self.strategy = strategy
        self.inject_faults = inject_faults
        self.sizes = sizes
        self.steps = steps
        self.random_state = random_state

    def _samples(self, X: Any) -> Samples:
        return regular(numbers(X, "X", ("time", "features")), 1, X)

    def _network(self, sizes: dict[str, Any]) -> nn.Module:
        return Lnt(self.n_features_in_, Sizes(**sizes))

    def _pace(self, samples: Samples) -> Pace:
        return Pace(steps_for(len(samples)), 128, LEARNING_RATE)

    def _loss(self, samples: Samples, exposure: Exposure) -> Tensor:
        if not self.inject_faults:
            return super()._loss(samples, exposure)
        chosen, rng = exposure.draw(self._pace(samples).batch), exposure.rng
        windows = self._windows(samples, chosen)
        onsets = rng.integers(windows.shape[1], size=len(windows))
        faulty = inject(windows, rng.permutation(windows), onsets, _kinship(windows[:, -1]), rng)
        material = np.abs(faulty - windows)[:, -1].max(1) > _MATERIAL
        real, injected = (
            self._of_windows(each + rng.normal(0, _NOISE, each.shape)) for each in (windows, faulty)
        )
        labels = torch.from_numpy(np.where(material, 1, np.nan)).float()
        return exposure.loss(real, chosen) + joint_loss(injected, labels)


def _kinship(rows: Array) -> Array:
    centred = rows - rows.mean(0)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
    correlation: Array = unit.T @ unit
    np.fill_diagonal(correlation, 1)  # a constant feature too can go wrong
    return correlation
