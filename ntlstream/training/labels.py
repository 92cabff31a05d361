"""What the monitor's own alerts say about the history that it retrains on."""

from collections.abc import Iterable

from ntlstream.config.schema import Config
from ntlstream.records import Alert, Label

FOREVER = 2**62
CLEAR = 10.0  # a score that no quirk of normal running reaches for long


def from_alerts(alerts: Iterable[Alert], config: Config) -> list[Label]:
    """No alert is learned as normal until a person says so, and a clear one seeds a latent label.

    Blind training heeds open alerts alone.
    """
    labels = []
    for alert in alerts:
        if alert.kind != "anomaly":
            continue
        start = began(alert)
        if alert.ended_at is None:
            labels.append(Label(start, FOREVER, "unfit"))
        elif config.training.strategy != "blind":
            clear = alert.peak_score >= CLEAR
            labels.append(Label(start, alert.ended_at, "suspect" if clear else "unfit"))
    return labels


def began(alert: Alert) -> int:
    """Its leading tag often strays a little before the region starts."""
    return min([alert.started_at, *(item.moved_at for item in alert.evidence[:1])])
