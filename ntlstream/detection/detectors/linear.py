"""The linear detector: how unlikely a tag's features are, if each follows a Student t.

Its tail is heavy, as real plants' residuals are, so no single feature can outvote all the others.
"""

from dataclasses import dataclass

import numpy as np

from ntlstream.detection.features.residuals import BASES
from ntlstream.detection.profile import Features
from ntlstream.detection.stored import Arrays
from ntlstream.records import Singles
from ntlstream.system.compiled import Singles4, compiled

_FREEDOM = 4  # degrees; the odds are then the square of 1 + z² / 4


@dataclass(frozen=True)
class Linear:
    context = 0

    def evidence(self, features: Features) -> Singles:
        """The log of the features' mean odds: one loud feature counts, and so do many faint."""
        return np.asarray(np.log(_mean_odds(features.z[-features.count :])))

    def arrays(self) -> Arrays:
        return {}


@compiled
def _mean_odds(z: Singles4) -> Singles:
    rows, lengths, bases, tags = z.shape
    odds = np.zeros((rows, tags), np.float32)
    for row in range(rows):
        for length in range(lengths):
            for tag in range(tags):
                total = odds[row, tag]
                for basis in range(len(BASES)):
                    root = z[row, length, basis, tag] ** 2 + np.float32(_FREEDOM)
                    total += root * root
                odds[row, tag] = total
        for tag in range(tags):
            odds[row, tag] /= np.float32(_FREEDOM**2 * lengths * bases)
    return odds
