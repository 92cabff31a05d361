"""The linear detector: how unlikely a tag's features are, if each follows a Student t.

Its tail is heavy, as real plants' residuals are, so no single feature can outvote all the others.
"""

from dataclasses import dataclass

import numpy as np

from ntlstream.detection.profile import Features
from ntlstream.detection.stored import Arrays, stored, to_arrays
from ntlstream.records import Singles


@dataclass(frozen=True)
class Linear:
    freedom: int = stored("freedom", 4)  # degrees of freedom; an even number

    context = 0

    def evidence(self, features: Features) -> Singles:
        """The log of the features' mean odds: one loud feature counts, and so do many faint."""
        odds = features.squares[-features.count :] * np.float32(1 / self.freedom)
        odds += 1
        odds **= self.freedom // 2
        return np.asarray(np.log(odds.mean(1)))

    def arrays(self) -> Arrays:
        return to_arrays(self)
