"""Keeps to the alert budget: first from held-out history, then from the alerts that really come."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from math import exp, log10

import numpy as np
from scipy.special import gammaincinv

from ntlstream.detection.alerting.anomaly import Anomaly
from ntlstream.detection.alerting.stretch import Stretch
from ntlstream.detection.alerting.viterbi import Hmm
from ntlstream.detection.features.baseline import Baseline
from ntlstream.detection.features.trailing import zeroed
from ntlstream.detection.stored import stored
from ntlstream.records import Floats, Verdict
from ntlstream.times import MINUTE, SECOND

FEWEST_ALERTS = 2  # that a level may rest on; one odd hour must not set it
BULK = 8  # times the budget: among so many alerts, real faults are a small part
# Nats by which the level rises for ten times fewer alerts: at most, since what lies further out in
# history is taken for faults; and where history is too short to count. Both are fitted to the
# tuning plants, where a Student t's tail would give 2.3.
HEAVIEST, SLOPE = 3.0, 1.75
# Short history that already holds rare, high peaks has not shown its highest. Its slope can be this
# much steeper for the first tenfold. Most such peaks are brief, so the margin grows too, by so many
# rows of that rise. On three days of the tuning plants, this cuts false alerts to about a quarter.
_STEEPER, _STEEPER_ROWS = 1.75, 6
# A median row scores up to 1.4, and normal running often 2. New time scores higher than the history
# that the networks have learned from.
LOWEST = 3.5
_SEARCHED = 2.0, 30.0  # from normal running to beyond any spike that history is likely to hold
MARGIN = 1.0  # nats above the level, summed, that open an alert
# A gross fault holds about this score. So the level stops here, and on a plant whose spikes go
# higher the margin grows instead, by what a spike of so many rows adds up to.
LASTING, SPIKE_ROWS = 12.0, 2
_IN_HAND = 1  # alerts beyond the budget's pace that are put down to chance
_STEP, _MOST_NATS = 1.0, 2.0  # by which a tag's evidence is lowered for one more, and in all
# Ticks. A longer anomaly is more often a real fault that recurs, so it earns one step at most. On
# the tuning plants that announces a fifth more faults, with hardly more false alerts.
_BRIEF = 4
_CLEAR = 7.0  # a score; on a plant with a low level, all below this can be held back too
_FADES_IN = 2  # intervals of the budget
_REMEMBERED = 16  # alerts, which a later verdict can still clear


@dataclass(frozen=True)
class Sensitivity:
    hmm: Hmm
    rows: int  # that were held out
    alerts: int  # that it raised there
    expected: float  # false alerts a row

    @property
    def at_most(self) -> float:
        """The rate a row that held-out time rules out with 90 % confidence."""
        return float(gammaincinv(self.alerts + 1, 0.9)) / self.rows


def sensitivity(held_out: Floats, period: int, interval: float, raised: float = 0) -> Sensitivity:
    opens_in = min(max(round(30 * SECOND / period), 1), 3)
    # A lull in one incident must not end its alert, but the wait stays short beside the budget.
    closes_in = min(max(round(min(interval / 120, 10 * MINUTE) / period), 3), 60)
    shape, rate = Hmm(0, MARGIN, opens_in, closes_in), period / interval
    scores, rows = zeroed(held_out), int(np.isfinite(held_out).sum())
    due = rate * rows
    few, many = max(due, FEWEST_ALERTS), max(BULK * due, FEWEST_ALERTS)
    level_of = cache(partial(_level_of, scores, shape))
    counted = level_of(int(few))
    from_bulk = level_of(int(many)) + HEAVIEST * log10(many / few)
    unseen = log10(few / due)
    shown = (counted - level_of(int(4 * few))) / log10(4)
    heavy = min(max(shown - SLOPE, 0), _STEEPER) * min(unseen, 1)
    level = min(counted, from_bulk) + SLOPE * unseen + heavy
    hmm = _at(replace(shape, margin=MARGIN + _STEEPER_ROWS * heavy), max(level, LOWEST) + raised)
    alerts = _count(scores, hmm, rows)
    return Sensitivity(hmm, rows, alerts, min(rate, (alerts + 1) / rows))


def steadying(earlier: Hmm, own: Hmm, intervals: float) -> float:
    """How far a retrained model's level stays above its `own`, so many intervals after `earlier`.

    A level rests on a few peaks, so it jumps as they enter and leave the history, and each dip
    costs more false alerts than a rise saves. So it falls only as quiet time bears it out.
    """
    return min(max(earlier.level - own.level, 0), _MOST_NATS) * exp(-max(intervals, 0))


def _at(shape: Hmm, level: float) -> Hmm:
    margin = shape.margin + SPIKE_ROWS * max(level - LASTING, 0)
    return replace(shape, level=min(level, LASTING), margin=margin)


def _level_of(scores: Floats, shape: Hmm, alerts: int) -> float:
    """The lowest level that raises no more than so many."""
    low, high = _SEARCHED
    while high - low > 0.02:
        middle = (low + high) / 2
        keeps = _count(scores, _at(shape, middle), alerts + 1) <= alerts
        low, high = (low, middle) if keeps else (middle, high)
    return high


def _count(scores: Floats, hmm: Hmm, most: int) -> int:
    return len(list(islice(hmm.regions(scores), most)))


@dataclass
class Spent:
    id: str = stored("id")
    tags: list[str] = stored("tags")
    guarded: bool = stored("guarded")


@dataclass
class Spending:
    """Lowers the evidence of tags whose unconfirmed alerts overrun the budget, within bounds.

    Clear faults are not counted, since that little could not silence them. A guard's alerts are,
    as they are all alike: one that fires again and again on a tag is wrong about that tag.
    """

    ahead: float = stored("ahead", 0.0)  # alerts beyond the budget's pace
    recent: list[Spent] = stored("recent", [])

    def spend(
        self, anomaly: Anomaly, stretch: Stretch, level: float, verdicts: Mapping[str, Verdict]
    ) -> None:
        alert, allowance, ensemble = anomaly.alert, stretch.baseline.allowance, stretch.ensemble
        guarded = any(
            item.reason in ("frozen", "new_state", "overdue") for item in alert.evidence[:1]
        )
        brief = anomaly.last_anomalous - alert.started_at < _BRIEF * ensemble.period
        most = max(_MOST_NATS if brief else _STEP, _CLEAR - level)
        faint = alert.peak_score - level < most
        if anomaly.past_limit or verdicts.get(alert.id) == "fault" or not (guarded or faint):
            return
        self.ahead = min(self.ahead + 1, 2 * _IN_HAND + 1)
        again = sum(each.guarded and each.tags[:1] == alert.tags[:1] for each in self.recent)
        self.recent = [*self.recent[1 - _REMEMBERED :], Spent(alert.id, alert.tags, guarded)]
        if self.ahead <= _IN_HAND:
            return
        if guarded and again:
            allowance[1, stretch.mask(alert.tags[:1])] = ensemble.guards.certainty
        elif not guarded:
            more = allowance[0] + _STEP * np.where(stretch.mask(anomaly.tags), 1, 0.25)
            np.maximum(allowance[0], np.minimum(more, most), out=allowance[0])

    def pass_time(self, intervals: float, baseline: Baseline) -> None:
        self.ahead = max(self.ahead - intervals, 0)
        baseline.allowance *= exp(-intervals / _FADES_IN)

    def refund(
        self, verdicts: Mapping[str, Verdict], baseline: Baseline, tags: tuple[str, ...]
    ) -> None:
        """An alert that an operator has confirmed was no false one."""
        for each in [each for each in self.recent if verdicts.get(each.id) == "fault"]:
            self.recent.remove(each)
            self.ahead = max(self.ahead - 1, 0)
            baseline.allowance[:, [tag in each.tags for tag in tags]] = 0
