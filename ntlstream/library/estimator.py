"""What every estimator shares: scaling, LOE and ALOE training, scoring, saving and loading."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
import torch
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import nn

from ntlstream.library import saved
from ntlstream.library.exposure import Exposure, Strategy
from ntlstream.library.samples import Samples
from ntlstream.library.scaling import Scaling
from ntlstream.library.torch_state import torch_defaults
from ntlstream.models.fit import fit
from ntlstream.models.layers import Form
from ntlstream.models.losses import Losses
from ntlstream.records import Floats, Ints
from ntlstream.training import review as aloe

Contamination = float | Literal["auto"]
Seed = int | np.random.RandomState | None
Place = int | tuple[int, ...]

FEWEST_SAMPLES = 4
MOST_CONTAMINATION = 0.5
# Shares of the training schedule:
WARM_UP = 0.03  # blind; any longer, and a fault that keeps coming back is learned as normal
SEEDING = 0.2  # with the most remote samples as the anomalies; there is then no warm-up
SCOUTING = 0.2  # of a blind network that picks the queries and weighs their answers
HELD_UNTIL = 0.6  # without a quarter of the samples, whose scores then show what new ones will get
_BY_HEART = 200  # a network memorises the labels of so few samples, so seeding lasts throughout
_BLOCKS = 40  # samples are held out in runs, since neighbours in time or in an image are alike
_TOLERATED = 0.02  # of held-out samples above the threshold, where the history is clean
_TYPICAL = 0.25  # a quantile of the scores that is normal at any contamination
_ROUNDING = 1e-4  # by which a score changes with the size of its batch
_MOST_CANDIDATES = 20_000


class Pace(NamedTuple):
    steps: int  # unless the user names a number
    batch: int
    learning_rate: float


class Estimator(BaseEstimator, ABC):  # type: ignore[misc]
    """In scikit-learn's and PyOD's style: a higher score is more anomalous.

    After `fit` it has `decision_scores_` and `labels_` (of the training samples), `threshold_`
    and `contamination_`.
    """

    contamination: Contamination
    strategy: Strategy
    steps: int | None
    random_state: Seed

    @abstractmethod
    def _samples(self, X: Any) -> Samples: ...

    @abstractmethod
    def _sizes(self, samples: Samples) -> dict[str, Any]:
        """What `_network` needs, as JSON can hold it."""

    @abstractmethod
    def _network(self, sizes: dict[str, Any]) -> nn.Module: ...

    @abstractmethod
    def _pace(self, samples: Samples) -> Pace: ...

    @abstractmethod
    def _losses(self, samples: Samples, chosen: Ints) -> Losses: ...

    def _scaling(self, samples: Samples) -> Scaling:
        return Scaling.each_feature(samples.values)

    def _remoteness(
        self, samples: Samples, share: float, rng: np.random.Generator
    ) -> Floats | None:
        """None where plain distances between samples mean little."""
        return None

    def _loss(self, samples: Samples, exposure: Exposure) -> torch.Tensor:
        chosen = exposure.draw(self._pace(samples).batch)
        return exposure.loss(self._losses(samples, chosen), chosen)

    @torch_defaults()
    def fit(self, X: Any, y: Any = None, *, answers: Mapping[Place, bool] | None = None) -> Self:
        """Learns what is normal. `y` is ignored, so a pipeline's labels never reach the model.

        `answers` says of a few samples, by their place in X, whether they are anomalies (ALOE).
        """
        self._check_parameters()
        if not isinstance(answers, Mapping | None):
            raise ValueError(
                f"answers is a {type(answers).__name__}. Give a dict, such as {{17: True}}."
            )
        fitted = clone(self)  # so that an error or an interrupt leaves the last fit as it was
        fitted._train(*fitted._start(X), answers or {})
        self.__dict__.update({name: each for name, each in vars(fitted).items() if name[-1] == "_"})
        return self

    @torch_defaults()
    def query(self, X: Any, count: int = 10) -> list[Place]:
        """The places of `count` diverse samples to judge (algorithm 3), for `fit`'s `answers`."""
        self._check_parameters()
        check_count("count", count, 1)
        scout = clone(self)
        samples, rng = scout._start(X)
        scout._scout(samples, rng)
        candidates = rng.permutation(len(samples))[:_MOST_CANDIDATES]
        embeddings = torch.cat([each.embedding for each in scout._assess(samples, candidates)])
        picked = aloe.diverse(embeddings.double().numpy(), count, [], rng)
        return [samples.place(index) for index in candidates[picked]]

    @torch_defaults()
    def decision_function(self, X: Any) -> Floats:
        """Each sample's anomaly score, which is its normal loss (eq. 2.4 and 4.6)."""
        return self._scores(self._scaled(X))

    def predict(self, X: Any) -> Ints:
        """1 where the score is above `threshold_`, else 0."""
        return (self.decision_function(X) > self.threshold_).astype(np.int64)

    def fit_predict(
        self, X: Any, y: Any = None, *, answers: Mapping[Place, bool] | None = None
    ) -> Ints:
        """Fits, and gives the training samples' flags."""
        return self.fit(X, answers=answers).labels_

    def save(self, path: str | Path) -> None:
        """Writes one safetensors file. It holds no training sample."""
        check_is_fitted(self)
        if not np.isfinite(self.threshold_):
            raise ValueError(f"threshold_ is {self.threshold_}. Set a finite one before saving.")
        parameters = self.get_params(deep=False)
        if not isinstance(self.random_state, Integral):
            parameters["random_state"] = None
        description = saved.Description(
            type(self).__name__,
            parameters,
            self.sizes_,
            self.shape_,
            self.columns_,
            self.contamination_,
            float(self.threshold_),
        )
        weights = {f"network.{k}": each.numpy() for k, each in self.network_.state_dict().items()}
        saved.write(Path(path), description, weights | self.scaling_._asdict())

    @classmethod
    @torch_defaults()
    def load(cls, path: str | Path) -> Self:
        """What `save` wrote, ready to score."""
        description, arrays = saved.read(Path(path))
        if (kind := description.estimator) != cls.__name__:
            raise ValueError(f"{path}: was saved by {kind}, not {cls.__name__}. Use {kind}.load.")
        self = cls._with(description.parameters)
        self.shape_, self.columns_ = description.shape, description.columns
        self.contamination_, self.threshold_ = description.contamination, description.threshold
        self.scaling_ = Scaling(*(arrays.pop(name) for name in Scaling._fields))
        self._build(description.sizes, seed=0)
        self.network_.load_state_dict(
            {name.removeprefix("network."): torch.tensor(each) for name, each in arrays.items()}
        )
        return self

    @classmethod
    def _with(cls, parameters: dict[str, Any]) -> Self:
        """From the parameters as JSON holds them."""
        return cls(**parameters)

    @property
    def n_features_in_(self) -> int:
        return self.shape_[-1]

    def _check_parameters(self) -> None:
        share = self.contamination
        if share != "auto" and not (isinstance(share, Real) and 0 <= share <= MOST_CONTAMINATION):
            raise ValueError(
                f"contamination is {share!r}. Give the share of anomalies in the training data, "
                f'from 0 to {MOST_CONTAMINATION}, or "auto" to estimate it from answers.'
            )
        for name, choices in (("strategy", get_args(Strategy)), ("form", get_args(Form))):
            if (value := getattr(self, name, choices[0])) not in choices:
                raise ValueError(f"{name} is {value!r}. Choose from {', '.join(choices)}.")
        check_count("views", getattr(self, "views", 2), 2)
        check_count("steps", 1 if self.steps is None else self.steps, 1)

    def _start(self, X: Any) -> tuple[Samples, np.random.Generator]:
        samples = self._samples(X)
        if len(samples) < FEWEST_SAMPLES:
            raise ValueError(f"X has {len(samples)} sample(s). Fit on at least {FEWEST_SAMPLES}.")
        seed = int(check_random_state(self.random_state).randint(2**31))
        self.shape_, self.columns_ = samples.shape, samples.columns
        self.scaling_ = self._scaling(samples)
        self._build(self._sizes(samples), seed)
        return self.scaling_(samples), np.random.default_rng(seed)

    def _scaled(self, X: Any) -> Samples:
        check_is_fitted(self)
        samples = self._samples(X)
        samples.check_against(self.shape_, self.columns_, type(self).__name__)
        return self.scaling_(samples)

    def _build(self, sizes: dict[str, Any], seed: int) -> None:
        with torch.random.fork_rng(devices=[]):  # the caller's random numbers stay as they were
            torch.default_generator.manual_seed(seed)
            self.sizes_, self.network_ = sizes, self._network(sizes).eval()

    def _steps(self, samples: Samples, exposure: Exposure) -> Iterator[float]:
        steps, _, rate = self._pace(samples)
        loss = partial(self._loss, samples, exposure)
        return fit(self.network_, loss, self.steps or steps, learning_rate=rate)

    def _scout(self, samples: Samples, rng: np.random.Generator) -> None:
        for done in self._steps(samples, Exposure(np.arange(len(samples)), {}, "blind", rng)):
            if done >= SCOUTING:
                break

    def _estimate(
        self, samples: Samples, rng: np.random.Generator, known: dict[int, bool]
    ) -> float:
        if len(known) < aloe.FEWEST_ANSWERS:
            raise ValueError(
                f'contamination="auto" needs at least {aloe.FEWEST_ANSWERS} answers. '
                "Judge the samples that query(X) picks, and pass fit(X, answers=...)."
            )
        scout = deepcopy(self)
        scout._scout(samples, rng)
        # Among raw scores, one far out would widen the kernel until every answer weighs the same.
        ranks = rankdata(scout._scores(samples))
        asked = ranks[list(known)].tolist()
        estimate = aloe.contamination(ranks.tolist(), asked, list(known.values()))
        return min(estimate, MOST_CONTAMINATION)

    def _train(
        self, samples: Samples, rng: np.random.Generator, answers: Mapping[Place, bool]
    ) -> None:
        known = {samples.index(place): _verdict(place, each) for place, each in answers.items()}
        faults = [index for index, anomalous in known.items() if anomalous]
        if len(faults) == len(samples):
            raise ValueError("answers calls every sample an anomaly. Add normal samples to X.")
        given = self.contamination
        share = self._estimate(samples, rng, known) if given == "auto" else float(given)
        unasked = np.setdiff1d(np.arange(len(samples)), list(known))
        blocks = np.array_split(unasked, max(min(_BLOCKS, len(unasked)), 1))
        held = np.concatenate([unasked[:0], *blocks[3::4]])
        exposure = Exposure(np.setdiff1d(unasked, held), known, self.strategy, rng)
        if share and not known and self.strategy != "blind":
            exposure.remoteness = self._remoteness(samples, share, rng)
        if exposure.remoteness is not None:
            exposure.begin(share, len(samples))
        exposure.seeding, margin = True, 0.0
        for done in self._steps(samples, exposure):
            exposure.seeding = done < max(SEEDING, _BY_HEART / len(samples))
            if done >= WARM_UP and exposure.share is None:
                exposure.begin(share, len(samples))
            if done >= HELD_UNTIL and len(exposure.pool) < len(unasked):
                margin = self._margin(samples, exposure.pool, held, max(2 * share, _TOLERATED))
                exposure.pool = unasked
        self.contamination_, self.decision_scores_ = share, self._scores(samples)
        # An answered anomaly must not lift the threshold above itself.
        others = np.delete(self.decision_scores_, faults)
        hidden = max(share * len(samples) - len(faults), 0) / len(others)
        typical, highest = np.quantile(others, [_TYPICAL, 1 - hidden])
        self.threshold_ = float(max(highest, margin * typical)) * (1 + _ROUNDING)
        self.labels_ = (self.decision_scores_ > self.threshold_).astype(np.int64)

    def _margin(self, samples: Samples, learned: Ints, held: Ints, tolerated: float) -> float:
        """How many times a typical learned sample's score the held-out ones reach.

        A network scores what it has learned lower than new samples of the same kind, so a
        threshold from its training scores alone would raise false alarms.
        """
        typical = np.quantile(self._scores(samples, learned[:: len(learned) // 500 + 1]), _TYPICAL)
        return float(np.quantile(self._scores(samples, held), 1 - tolerated) / max(typical, 1e-30))

    @torch.inference_mode()
    def _assess(self, samples: Samples, chosen: Ints) -> Iterator[Losses]:
        size = self._pace(samples).batch
        for first in range(0, len(chosen), size):
            yield self._losses(samples, chosen[first : first + size])

    def _scores(self, samples: Samples, chosen: Ints | None = None) -> Floats:
        """Of the chosen samples, or of all as they are arranged in X."""
        if chosen is None:
            return self._scores(samples, np.arange(len(samples))).reshape(samples.grid)
        return torch.cat([each.normal for each in self._assess(samples, chosen)]).double().numpy()


def check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} is {value!r}. Give a whole number of at least {least}.")


def _verdict(place: Place, answer: Any) -> bool:
    if answer not in (0, 1):
        raise ValueError(f"answers[{place}] is {answer!r}. Give True for an anomaly, else False.")
    return bool(answer)
