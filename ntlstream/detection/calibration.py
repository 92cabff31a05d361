"""One scale for every plant, however many tags it has.

Features are sized plant by plant, so evidence means the same everywhere. What differs is how much
of it the tags of a normal row add up to, and a score is the evidence beyond that.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.detection.detector import TEMPER
from ntlstream.detection.stored import stored
from ntlstream.records import Floats


@dataclass(frozen=True)
class Calibration:
    usual: float = stored("calibration.usual")  # the summed odds of a normal row, from 1 up

    @classmethod
    def fit(cls, held_out: Floats) -> Self:
        return cls(1 + float(np.expm1(np.median(held_out) / TEMPER)))

    def __call__(self, raw: Floats) -> Floats:
        """In nats. A median row scores at most 1.4, and a fault ten times the odds 4.6 more."""
        return np.asarray(TEMPER * np.log1p(np.expm1(raw / TEMPER) / self.usual))
