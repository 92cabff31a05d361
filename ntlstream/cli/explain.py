from collections.abc import Iterator
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ntlstream.cli import plant_state
from ntlstream.cli.options import config_option
from ntlstream.times import format_duration

if TYPE_CHECKING:
    from ntlstream.config.schema import Config
    from ntlstream.records import Alert, Resolution, Rows

_REACH = 10_000  # ticks of history read on either side of the strongest evidence, at most
_ENDINGS: "dict[Resolution | None, str]" = {
    "model_changed": ", when the model changed",
    "settled": ", when it settled into a change; the plant had not gone back",
    "accepted": ", when it was accepted as normal",
}


@click.command()
@config_option
@click.argument("alert_id", metavar="ID")
def explain(config_path: Path, alert_id: str) -> None:
    """Say why an alert was raised: its tags, their expected ranges and their trends.

    ID is an alert's id from `ntlstream alerts`, or enough of its start to be unique.
    """
    from ntlstream.store.alerts import find_alert
    from ntlstream.wording import printable

    config = plant_state.to_read(config_path)
    alert = find_alert(config, alert_id)
    for line in (*_heading(alert, config.zone), *_tags(alert, config)):
        click.echo(printable(line.rstrip()))


def _heading(alert: "Alert", zone: tzinfo) -> Iterator[str]:
    from ntlstream.wording import zoned

    delay = format_duration(alert.detected_at - alert.started_at)
    yield f"Alert {alert.id} at {alert.plant}: {alert.kind}, {alert.state}"
    yield f"Started   {zoned(alert.started_at, zone)}"
    if not alert.is_health:
        yield f"Detected  {zoned(alert.detected_at, zone)}, after {delay}"
    if alert.ended_at is not None:
        lasted = format_duration(alert.ended_at - alert.started_at)
        why = _ENDINGS.get(alert.resolution, "")
        yield f"Ended     {zoned(alert.ended_at, zone)}, after {lasted}{why}"
    if alert.kind == "anomaly":
        yield f"Peak      score {alert.peak_score:.1f}, by model {alert.model_version}"
    else:
        yield f"{'Cause' if alert.is_health else 'Summary':<10}{alert.summary}"


def _tags(alert: "Alert", config: "Config") -> Iterator[str]:
    import numpy as np

    from ntlstream.cli.trends import trend
    from ntlstream.wording import basis, between, moment, sentence

    if not alert.evidence:
        return
    rows, zone = _history(alert, config), config.zone
    during = (rows.time >= alert.started_at) & (rows.time <= (alert.ended_at or np.inf))
    for rank, (item, values) in enumerate(zip(alert.evidence, rows.values.T, strict=True), 1):
        about = config.tag(item.tag).description
        moved = f"moved {'first, ' if item.moved_first else ''}at {moment(item.moved_at, zone)}"
        yield ""
        yield f"{rank}. {sentence(item, alert.started_at, zone)}"
        source = basis(item) and f"expected {basis(item)}"
        yield "   " + "; ".join(
            filter(None, [about, f"{item.share:.0%} of the evidence", moved, source])
        )
        yield from (f"   {line}" for line in trend(rows.time, values, during, config.period))
    yield ""
    if len(rows):
        yield f"Trends run from {between(rows.time[0], rows.time[-1], zone)}; ^ is the alert."
    else:
        yield "No trends: the stored history does not cover this alert."


def _history(alert: "Alert", config: "Config") -> "Rows":
    from ntlstream.store.history import read_rows

    at, reach = alert.evidence[0].at, _REACH * config.period
    margin = max((alert.ended_at or at) - alert.started_at, 20 * config.period)
    start = max(alert.started_at - margin, at - reach)
    end = min((alert.ended_at or at + reach) + margin // 2, at + reach)
    return read_rows(config, start, end).with_tags(tuple(alert.tags))
