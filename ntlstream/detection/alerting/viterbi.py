"""A hidden Markov model with two states, normal and anomalous, and its exact online decoding.

Viterbi needs only `log_odds`: the log score of the best path that ends anomalous, less that of the
best path that ends normal. Switching costs the same either way, and so:

1. Above `SWITCH`, both best paths are anomalous here. Every undecided step is anomalous.
2. Below minus `SWITCH`, every undecided step is normal.
3. In between the step stays undecided. A decision is never withdrawn.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ntlstream.detection.stored import stored
from ntlstream.records import Flags, Floats

SWITCH = 8.0  # log(stay / switch). Only its ratio to the emissions matters
AT_REST = -2 * SWITCH
CALM = 1.0  # a score this low is as good as normal running gives


@dataclass(frozen=True)
class Hmm:
    """The emissions enter as a log ratio that rises with the score, in two straight pieces.

    Neighbouring scores are not independent, so it is clipped: no fewer than `opens_in` steps can
    open a region, and no fewer than `closes_in` calm ones can close it.
    """

    level: float  # the score that is as likely in one state as in the other
    margin: float  # summed excess over the level that opens a region
    opens_in: int
    closes_in: int

    def ratio(self, scores: Floats) -> Floats:
        excess = scores - self.level
        rise = np.minimum(excess / self.margin, 1 / (self.opens_in - 0.5))
        fall = np.maximum(excess / (self.level - CALM), -1) / (self.closes_in - 0.5)
        return 2 * SWITCH * np.where(excess > 0, rise, fall)

    def regions(self, scores: Floats) -> Iterator[tuple[int, int]]:
        """The first and last step of each anomalous region, from a normal start."""
        decoder, ratios = Viterbi(), self.ratio(scores)
        first, last, undecided = None, 0, 0
        for step in decoder.steps_to_decode(scores >= self.level):
            undecided = step if decoder.normal else undecided
            decoder.advance(ratios.item(step))
            if decoder.anomalous:
                first, last = undecided if first is None else first, step
            elif decoder.normal and first is not None:
                yield first, last
                first = None
        if first is not None:
            yield first, last


@dataclass
class Viterbi:
    log_odds: float = stored("log_odds", AT_REST)

    @property
    def anomalous(self) -> bool:
        return self.log_odds > SWITCH

    @property
    def normal(self) -> bool:
        return self.log_odds < -SWITCH

    def advance(self, ratio: float) -> None:
        odds = self.log_odds
        self.log_odds = (SWITCH if odds > SWITCH else -SWITCH if odds < -SWITCH else odds) + ratio

    def steps_to_decode(self, loud: Flags) -> Iterator[int]:
        """Every step but those that would leave it at "normal", which is nearly all of them.

        A step is loud if its score reaches the level.
        """
        louds, step = loud.nonzero()[0].tolist(), 0
        louds.append(len(loud))
        while (step := louds[bisect_left(louds, step)] if self.normal else step) < len(loud):
            yield step
            step += 1
