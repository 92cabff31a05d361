"""Notices a change that comes and goes, such as one that shows only at high load.

No single anomaly of it lasts long enough to settle, so it would page for ever.
"""

from dataclasses import dataclass
from math import exp

from ntlstream.config.schema import Config
from ntlstream.detection.alerting.anomaly import Anomaly
from ntlstream.detection.alerting.budget import LASTING
from ntlstream.detection.stored import stored

_FEWEST, _MOST = 5, 12  # long or brief episodes add up to a change: two long faults are two faults
_FORGOTTEN_IN = 8  # times `settle_after`, so brief ones must come about twice in that time
ALIKE = 1.5  # nats above the usual peak. What goes higher is another fault


@dataclass
class Episodes:
    # For each tag: its recent anomalies as a share of a change, and the peak score that is usual.
    share: dict[str, float] = stored("share", {})
    peak: dict[str, float] = stored("peak", {})

    def count(self, anomaly: Anomaly, config: Config) -> bool:
        """Takes one that has recovered. Returns whether it completes a change."""
        alert, tag = anomaly.alert, max(anomaly.tags, key=self._share_of, default="")
        if alert.peak_score >= LASTING:  # a gross fault is one however often it comes
            return False
        usual = self.peak.get(tag, alert.peak_score)
        if alert.peak_score > usual + ALIKE:
            self.peak[tag] = usual + ALIKE
            return False
        lasted = min(anomaly.watched, anomaly.last_anomalous - alert.detected_at)
        share = self._share_of(tag) + min(max(lasted / config.settle_after, 1 / _MOST), 1 / _FEWEST)
        self.share |= dict.fromkeys(anomaly.tags, share if share < 1 else 0)
        self.peak |= dict.fromkeys(anomaly.tags, (usual + alert.peak_score) / 2)
        return share >= 1

    def fade(self, passed: float) -> None:
        """`passed` is in units of `settle_after`."""
        kept = exp(-passed / _FORGOTTEN_IN)
        self.share = {tag: kept * share for tag, share in self.share.items() if share > 0.01}
        self.peak = {tag: self.peak[tag] for tag in self.share}

    def _share_of(self, tag: str) -> float:
        return self.share.get(tag, 0)
