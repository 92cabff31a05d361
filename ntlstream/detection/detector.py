"""What every detector is. `detectors/registry.py` lists them; docs/architecture.md has a guide."""

from typing import Protocol

import numpy as np

from ntlstream.detection.profile import Features
from ntlstream.detection.stored import Arrays
from ntlstream.records import Floats, Singles

TEMPER = 2  # at 1 the worst tag alone would count; at 2 several fairly odd ones add up


class Detector(Protocol):
    @property
    def context(self) -> int:
        """Rows before a row that it reads, at most `WINDOW`."""

    def evidence(self, features: Features) -> Singles:
        """(count, tags): how strongly each tag looks wrong, in nats from 0 up.

        It has no state. A tag with no reading, or one that is set aside, has no evidence.
        """

    def arrays(self) -> Arrays:
        """All that is stored of it."""


def pooled(evidence: Singles) -> Floats:
    """A detector's score of each row, in nats, from its evidence by tag."""
    odds = (np.exp(np.minimum(evidence, 100) / TEMPER) - 1).sum(-1, np.float64)
    return np.asarray(TEMPER * np.log1p(odds))
