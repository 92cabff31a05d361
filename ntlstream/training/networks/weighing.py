"""Gives each detector its weight, from faults injected into time that the networks never saw."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ntlstream.detection.detector import Detector, pooled
from ntlstream.detection.ensemble import LINEAR, LNT
from ntlstream.records import Flags, Singles
from ntlstream.training.networks.examples import Injected

NETWORKS_SHARE = 0.5  # injected faults flatter what was trained on them, so the rest stays linear
GAIN = 0.02  # of the faulty rows, that a further network must catch to be worth running
_FALSE = 0.002  # of normal rows, at which mixes are compared: low, as alerts are rare
_MOST_CELLS = 400_000  # of normal and of faulty rows; bounds the time, as every member scores them
_FEWEST_FAULTY = 100  # rows. On a wide plant those cells hold a fault or two, which show nothing


@dataclass(frozen=True)
class Trial:
    """Each detector's evidence on the same normal and faulty rows."""

    normal: dict[str, Singles]
    faulty: dict[str, Singles]

    @classmethod
    def run(
        cls, detectors: dict[str, Detector], runs: Iterable[Injected], tested: Flags
    ) -> "Trial":
        normal: dict[str, list[Singles]] = {name: [] for name in detectors}
        faulty: dict[str, list[Singles]] = {name: [] for name in detectors}
        cells = 0
        for run in runs:
            chosen = tested[run.first :][: len(run.wrong)]
            for name, detector in detectors.items():
                normal[name].append(detector.evidence(run.clean)[chosen])
                faulty[name].append(detector.evidence(run.faulty)[chosen & run.wrong.any(1)])
            cells += chosen.sum() * run.wrong.shape[1]
            if cells > _MOST_CELLS and sum(map(len, faulty[LINEAR])) >= _FEWEST_FAULTY:
                break
        return cls(*({k: np.concatenate(v) for k, v in each.items()} for each in (normal, faulty)))

    def recall(self, weights: dict[str, float]) -> float:
        normal, faulty = (
            pooled(np.sum([weight * own[name] for name, weight in weights.items()], 0))
            for own in (self.normal, self.faulty)
        )
        if not len(normal) or not len(faulty):
            return 0.0
        return float((faulty > np.quantile(normal, 1 - _FALSE)).mean())


def weigh(trial: Trial) -> dict[str, float]:
    """The linear detector and LNT always count. Another network does if it improves the mix."""

    def mix(networks: list[str]) -> dict[str, float]:
        return {LINEAR: 1 - NETWORKS_SHARE} | dict.fromkeys(
            networks, NETWORKS_SHARE / len(networks)
        )

    chosen, others = [LNT], [name for name in trial.normal if name not in (LINEAR, LNT)]
    while others:
        best = max(others, key=lambda name: trial.recall(mix([*chosen, name])))
        if trial.recall(mix([*chosen, best])) < trial.recall(mix(chosen)) + GAIN:
            break
        chosen.append(best)
        others.remove(best)
    return mix(chosen)
