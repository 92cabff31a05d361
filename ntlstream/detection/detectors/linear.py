"""The linear detector: how unlikely a tag's features are, if each follows a Student t.

Its tail is heavy, as real plants' residuals are, so no single feature can outvote all the others.
"""

from dataclasses import dataclass

import numpy as np

from ntlstream.detection.profile import Features
from ntlstream.detection.stored import Arrays
from ntlstream.records import Singles

_FREEDOM = 4  # degrees; the odds are then the square of 1 + z² / 4


@dataclass(frozen=True)
class Linear:
    context = 0

    def evidence(self, features: Features) -> Singles:
        """The log of the features' mean odds: one loud feature counts, and so do many faint."""
        roots = features.squares[-features.count :] + np.float32(_FREEDOM)
        odds = np.einsum("rft,rft->rt", roots, roots) / np.float32(_FREEDOM**2 * roots.shape[1])
        return np.asarray(np.log(odds))

    def arrays(self) -> Arrays:
        return {}
