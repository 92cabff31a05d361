"""What the estimators of a time series share: windows, regions and decoded views."""

from dataclasses import asdict
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
import torch
from sklearn.utils import check_random_state
from torch import Tensor, nn
from torch.nn import functional as fn

from ntlstream.detection.alerting.viterbi import CALM, Hmm
from ntlstream.library.estimator import Estimator, check_count
from ntlstream.library.samples import Array, Samples
from ntlstream.library.torch_state import torch_defaults
from ntlstream.models.fit import fit
from ntlstream.models.lnt import Lnt
from ntlstream.models.losses import Losses
from ntlstream.models.sizes import Sizes
from ntlstream.records import Floats, Ints

_DECODER_WIDTH, _DECODER_STEPS, _DECODER_BATCH = 128, 600, 128


class OnSeries(Estimator):
    """Its samples follow each other in time, and each is one row or a frame of rows."""

    sizes: Sizes
    network_: Lnt
    _linear: ClassVar[float] = 1  # deviations; beyond that, a value grows only as its logarithm

    def regions(self, X: Any, shortest: int = 3) -> list[tuple[int, int]]:
        """The anomalous stretches, each as X[start:stop], by Viterbi decoding (thesis A.3).

        It takes `shortest` flags of `predict` to open one, and as many calm scores to close it.
        """
        check_count("shortest", shortest, 1)
        # Only the flags count, since DDCL's range differs from one fit to the next.
        hmm = Hmm(level=CALM + 1, margin=0.5, opens_in=shortest, closes_in=shortest)
        found, rows = hmm.regions(CALM + 2.0 * self.predict(X)), int(np.prod(self.shape_[:-1]))
        return [(first * rows, (last + 1) * rows) for first, last in found]

    @torch_defaults()
    def decode_views(self, X: Any) -> Floats:
        """(1 + views, time, features), in X's units: X from its embeddings, then from each view.

        Each call trains a decoder to rebuild X, and leaves the model as it is (thesis 3.1.3.4).
        """
        samples = self._scaled(X)
        decoder, decoded = self._decoder(samples), []
        for chosen in np.array_split(np.arange(len(samples)), len(samples) // _DECODER_BATCH + 1):
            with torch.no_grad():
                z = self._embeddings(samples, chosen)
                # DDCL sees only a view's direction, so how far a mask shrinks it means nothing.
                views = fn.normalize(self.network_.views(z), dim=-1) * z.norm(dim=-1, keepdim=True)
                decoded.append(decoder(torch.cat([z[None], views])))
        series = torch.cat(decoded, 1).view(len(decoded[0]), -1, self.n_features_in_).numpy()
        return np.asarray(series * self.scaling_.scale + self.scaling_.centre)

    def _decoder(self, samples: Samples) -> nn.Module:
        seed = int(check_random_state(self.random_state).randint(2**31))
        rng = np.random.default_rng(seed)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            decoder = nn.Sequential(
                nn.Linear(self.network_.sizes.embedding, _DECODER_WIDTH),
                nn.ReLU(),
                nn.Linear(_DECODER_WIDTH, int(np.prod(samples.shape))),
            )

        def loss() -> Tensor:
            chosen = rng.integers(len(samples), size=_DECODER_BATCH)
            rebuilt = decoder(self._embeddings(samples, chosen))
            return fn.huber_loss(rebuilt, samples.stacked(chosen).flatten(1))

        for _ in fit(decoder, loss, _DECODER_STEPS):
            pass
        return decoder

    @torch.no_grad()
    def _embeddings(self, samples: Samples, chosen: Ints) -> Tensor:
        windows = _ending_in(samples, chosen, self.network_.sizes.field)
        return self.network_.embed(self._tamed(windows))[:, 0]

    @classmethod
    def _with(cls, parameters: dict[str, Any]) -> Self:
        return super()._with(parameters | {"sizes": msgspec.convert(parameters["sizes"], Sizes)})

    def _check_parameters(self) -> None:
        super()._check_parameters()
        sizes = self.sizes
        if not isinstance(sizes, Sizes):
            raise ValueError(f"sizes is {sizes!r}. Give a Sizes from ntlstream.models.sizes.")
        for name, value in asdict(sizes).items():
            layered = isinstance(getattr(Sizes, name), tuple)
            if layered and not isinstance(value, tuple | list):
                raise ValueError(f"sizes.{name} is {value!r}. Give a tuple, such as (4, 2).")
            for count in value if layered else [value]:
                check_count(f"sizes.{name}", count, 2 if name == "views" else 1)
        if not 0 < len(sizes.kernels) == len(sizes.strides):
            raise ValueError(f"sizes is {sizes!r}. Give one kernel or more, each with a stride.")

    def _sizes(self, samples: Samples) -> dict[str, Any]:
        return asdict(self.sizes)

    def _losses(self, samples: Samples, chosen: Ints) -> Losses:
        return self._of_windows(self._windows(samples, chosen))

    def _windows(self, samples: Samples, chosen: Ints) -> Array:
        return _ending_in(samples, chosen, self.network_.sizes.lead)

    def _of_windows(self, windows: Array) -> Losses:
        *each, cpc = self.network_(self._tamed(windows))
        normal, anomalous, embedding = (part[:, 0] for part in each)
        return Losses(normal, anomalous, embedding, None if cpc is None else cpc[:, 0])

    def _tamed(self, windows: Array) -> Tensor:
        return self._linear * (torch.from_numpy(windows).float() / self._linear).asinh()


def _ending_in(samples: Samples, chosen: Ints, before: int) -> Array:
    """Each sample's last row and those before it. The first row stands in for earlier time."""
    rows = samples.starts[chosen + 1, None] + np.arange(-1 - before, 0)
    return np.asarray(samples.values[np.maximum(rows, 0)])
