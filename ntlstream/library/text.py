"""NTL on texts, given as their tokens' embeddings (thesis 2.3.6)."""

from typing import Any

from torch import nn

from ntlstream.library.estimator import Contamination, Estimator, Pace, Seed
from ntlstream.library.exposure import Strategy
from ntlstream.library.samples import Samples, listed, numbers, ragged
from ntlstream.library.scaling import Scaling
from ntlstream.models.layers import Form
from ntlstream.models.losses import Losses
from ntlstream.models.ntl import TokenNtl
from ntlstream.records import Ints


class TextNTL(Estimator):
    """X is a list of texts, each (tokens, features) with any number of tokens."""

    def __init__(
        self,
        *,
        contamination: Contamination = 0.0,
        strategy: Strategy = "loe-soft",
        form: Form = "multiplicative",
        views: int = 10,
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
        texts = listed(X, "texts, each as its tokens' embeddings")
        return ragged([numbers(text, name, ("tokens", "features")) for name, text in texts])

    def _scaling(self, samples: Samples) -> Scaling:
        return Scaling.as_a_whole(samples.values)

    def _sizes(self, samples: Samples) -> dict[str, Any]:
        sizes = {"width": samples.shape[-1], "views": int(self.views), "form": self.form}
        return sizes | {"mask": 32, "encoder": (128, 64)}

    def _network(self, sizes: dict[str, Any]) -> nn.Module:
        return TokenNtl(**sizes)

    def _pace(self, samples: Samples) -> Pace:
        return Pace(200, 16, 2e-3)

    def _losses(self, samples: Samples, chosen: Ints) -> Losses:
        losses: Losses = self.network_(*samples.packed(chosen))
        return losses
