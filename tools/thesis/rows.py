"""The rows of the thesis's tables that we reproduce, and how one run of each is made."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from ntlstream import MOCC, NTL, OCGTL, FeatureNTL, ImageNTL, OCPool, TextNTL
from ntlstream.library.estimator import Estimator
from ntlstream.records import Flags, Floats
from tools.thesis import data, features, splits
from tools.thesis.splits import CONTAMINATION, Split

QUERIES = 10


class Run(NamedTuple):
    seed: int
    tuning: bool
    cache: Path


class Row(NamedTuple):
    table: str
    method: str
    data: str
    published: float
    deviation: float  # published
    metric: Literal["AUC", "F1"]
    runs: int
    estimator: Callable[..., Estimator | OCPool]
    splits: Callable[[str, Run], list[Split]]

    @property
    def name(self) -> str:
        return f"{self.table}-{self.method}-{self.data}".lower().replace(" ", "-")

    def measure(self, run: Run, **settings: Any) -> list[float]:
        """The metric in per cent, for each class that plays the normal one."""
        figures = []
        for train, test, anomalous, hidden in self.splits(self.data.lower(), run):
            model = self.estimator(random_state=run.seed, **settings)
            if isinstance(model, NTL) and model.contamination == "auto" and hidden is not None:
                answers = {place: bool(hidden[place]) for place in model.query(train, QUERIES)}
                model.fit(train, answers=answers)
            else:
                model.fit(train)
            scores = model.decision_function(test)
            figures.append(100 * (f1 if self.metric == "F1" else roc_auc_score)(anomalous, scores))
        return figures


def f1(anomalous: Flags, scores: Floats) -> float:
    """As many samples are flagged as there are anomalies. Ties share the last places."""
    count = int(anomalous.sum())
    last = np.sort(scores)[-count]
    above, tied = scores > last, scores == last
    return float(anomalous[above].sum() + (count - above.sum()) * anomalous[tied].mean()) / count


def _rows_by(protocol: Callable[[str, int, bool], Split]) -> Callable[[str, Run], list[Split]]:
    return lambda name, run: [protocol(name, run.seed, run.tuning)]


def _sequences(name: str, run: Run) -> list[Split]:
    name = name.replace("racketsports", "racket_sports")
    train, test = (data.sequences(name, part) for part in ("train", "test"))
    return splits.one_against_rest(train, test, run.tuning)


def _graphs(name: str, run: Run) -> list[Split]:
    return splits.folded(name.upper().replace("PROTEINS", "PROTEINS_full"), run.seed, run.tuning)


def _images(_: str, run: Run) -> list[Split]:
    train, test = (features.fashion(part, run.cache) for part in ("train", "t10k"))
    return splits.one_against_rest(train, test, run.tuning)


def _pixels(_: str, run: Run) -> list[Split]:
    train, test = data.fashion("train", 6000), data.fashion("t10k", 1000)  # all there are
    return splits.one_against_rest(train, test, run.tuning)


def _texts(_: str, run: Run) -> list[Split]:
    train, test = (features.reuters(part, run.cache) for part in ("TRAIN", "TEST"))
    return splits.one_against_rest(train, test, run.tuning)


def _ocpool(random_state: int) -> OCPool:
    return OCPool()  # nothing in it is random


_clean, _noised, _moved = map(_rows_by, (splits.clean, splits.noised, splits.moved))
_blind = partial(NTL, contamination=CONTAMINATION, strategy="blind")
_soft = partial(NTL, contamination=CONTAMINATION)
_active = partial(NTL, contamination="auto")

ROWS = [
    Row("2.2", "NTL", "Epilepsy", 92.6, 1.7, "AUC", 2, NTL, _sequences),
    Row("2.2", "NTL", "NATOPS", 94.5, 0.8, "AUC", 2, NTL, _sequences),
    Row("2.2", "NTL", "RacketSports", 86.5, 0.6, "AUC", 2, NTL, _sequences),
    Row("2.4", "NTL", "Arrhythmia", 60.3, 1.1, "F1", 5, NTL, _clean),
    Row("2.4", "NTL", "Thyroid", 76.8, 1.9, "F1", 5, NTL, _clean),
    Row("2.4", "NTL", "KDDRev", 99.1, 0.1, "F1", 2, NTL, _clean),
    Row("2.5", "NTL", "Fashion-MNIST", 94.9, 0.04, "AUC", 1, FeatureNTL, _images),
    Row("2.5", "NTL-I", "Fashion-MNIST", 94.5, 0.1, "AUC", 2, ImageNTL, _pixels),
    Row("2.8", "NTL", "Reuters", 94.7, 0.1, "AUC", 1, TextNTL, _texts),
    Row("3.2", "OCPool", "AIDS", 97.5, 1.4, "AUC", 2, _ocpool, _graphs),
    Row("3.2", "OCPool", "PROTEINS", 61.9, 2.1, "AUC", 2, _ocpool, _graphs),
    Row("3.2", "OCPool", "NCI1", 57.0, 1.3, "AUC", 2, _ocpool, _graphs),
    Row("3.2", "OCGTL", "AIDS", 97.5, 2.0, "AUC", 2, OCGTL, _graphs),
    Row("3.2", "OCGTL", "PROTEINS", 60.7, 2.4, "AUC", 2, OCGTL, _graphs),
    Row("3.2", "OCGTL", "NCI1", 63.7, 1.2, "AUC", 2, OCGTL, _graphs),
    Row("3.2", "MOCC", "AIDS", 98.5, 1.2, "AUC", 2, MOCC, _graphs),
    Row("3.2", "MOCC", "PROTEINS", 61.8, 1.5, "AUC", 2, MOCC, _graphs),
    Row("3.2", "MOCC", "NCI1", 64.8, 1.6, "AUC", 2, MOCC, _graphs),
    Row("4.3", "Blind", "thyroid", 43.4, 5.5, "F1", 5, _blind, _noised),
    Row("4.3", "Blind", "annthyroid", 29.7, 3.5, "F1", 5, _blind, _noised),
    Row("4.3", "Blind", "breastw", 84.0, 1.8, "F1", 5, _blind, _noised),
    Row("4.3", "Blind", "wine", 24.0, 18.5, "F1", 5, _blind, _noised),
    Row("4.3", "Soft LOE", "thyroid", 82.4, 2.3, "F1", 5, _soft, _noised),
    Row("4.3", "Soft LOE", "annthyroid", 50.3, 4.5, "F1", 5, _soft, _noised),
    Row("4.3", "Soft LOE", "breastw", 95.3, 0.4, "F1", 5, _soft, _noised),
    Row("4.3", "Soft LOE", "wine", 92.0, 4.0, "F1", 5, _soft, _noised),
    Row("4.3", "Soft LOE", "satellite", 74.7, 0.1, "F1", 5, _soft, _noised),
    Row("4.7", "ALOE", "breastw", 93.9, 0.5, "F1", 5, _active, _moved),
    Row("4.7", "ALOE", "ionosphere", 91.8, 1.1, "F1", 5, _active, _moved),
    Row("4.7", "ALOE", "pima", 55.5, 1.2, "F1", 5, _active, _moved),
    Row("4.7", "ALOE", "satellite", 71.1, 1.7, "F1", 5, _active, _moved),
]
