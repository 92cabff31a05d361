"""What the monitor's own alerts say about the history that it retrains on."""

from collections.abc import Iterable, Sequence

from ntlstream.config.schema import Config
from ntlstream.records import FOREVER, Alert, Label, Rows
from ntlstream.times import HOUR
from ntlstream.training.limits import MIN_ROWS

AROUND = HOUR  # on either side of a fault: time for it to build up, and for the plant to recover
MOST_AROUND = 1 / 3  # of the rows that training can spare, so that many alerts leave enough


def from_alerts(alerts: Iterable[Alert], config: Config) -> list[Label]:
    """No alert is learned as normal until a person says so, and a clear one seeds a latent label.

    Blind training heeds open alerts alone.
    """
    labels = []
    for alert in alerts:
        if alert.kind != "anomaly":
            continue
        start = alert.onset
        if alert.ended_at is None:
            labels.append(Label(start, FOREVER, "unfit", alert="firing"))
        elif config.training.strategy != "blind":
            clear = alert.severity == "critical"
            labels.append(
                Label(start, alert.ended_at, "suspect" if clear else "unfit", (), alert.resolution)
            )
    return labels


def surroundings(labels: Sequence[Label], rows: Rows, period: int) -> list[Label]:
    """The time around each clear alert that nobody has called false is not learned either.

    A fault begins before its alert, may hide between two, and leaves the plant upset. Learned as
    normal, that would hide the next fault of its kind.
    """
    vouched = [each for each in labels if each.verdict == "normal"]
    incidents = [
        each
        for each in labels
        if each.verdict == "suspect"
        and rows.time.searchsorted(each.start) < rows.time.searchsorted(each.end, "right")
        and not any(other.meets((each.start, each.end)) for other in vouched)
    ]
    room = int(MOST_AROUND * max(len(rows) - 2 * MIN_ROWS, 0))
    reach = min(AROUND, room // (2 * max(len(incidents), 1)) * period)
    return [Label(each.start - reach, each.end + reach, "unfit") for each in incidents]
