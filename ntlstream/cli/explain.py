from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ntlstream.cli.options import config_option
from ntlstream.errors import UserError
from ntlstream.times import format_duration

if TYPE_CHECKING:
    from ntlstream.config.schema import Config
    from ntlstream.records import Alert, Floats, Ints, Rows

_BARS = "▁▂▃▄▅▆▇█"
_WIDTH = 56
_REACH = 10_000  # ticks of history read on either side of the strongest evidence, at most


@click.command()
@config_option
@click.argument("alert_id", metavar="ID")
def explain(config_path: Path, alert_id: str) -> None:
    """Say why an alert was raised: its tags, their expected ranges and their trends.

    ID is an alert's id from `ntlstream alerts`, or enough of its start to be unique.
    """
    from ntlstream.config.load import load_config
    from ntlstream.store.alerts import list_alerts
    from ntlstream.wording import printable

    config = load_config(config_path)
    alert = _find(list_alerts(config), alert_id)
    for line in (*_heading(alert), *_tags(alert, config)):
        click.echo(printable(line.rstrip()))


def _find(alerts: list["Alert"], prefix: str) -> "Alert":
    found = [alert for alert in alerts if alert.id.startswith(prefix)]
    if not found:
        raise UserError(
            f'No stored alert has an id that starts with "{prefix}". `ntlstream alerts` lists '
            "them. A backtest's alerts are not stored: its report.html explains them."
        )
    if len(found) > 1:
        raise UserError(
            f'{len(found)} alerts have an id that starts with "{prefix}", such as {found[-2].id} '
            f"and {found[-1].id}. Give more of it."
        )
    return found[0]


def _heading(alert: "Alert") -> Iterator[str]:
    from ntlstream.wording import moment

    delay = format_duration(alert.detected_at - alert.started_at)
    yield f"Alert {alert.id} at {alert.plant}: {alert.kind}, {alert.state}"
    yield f"Started   {moment(alert.started_at)} UTC"
    yield f"Detected  {moment(alert.detected_at)} UTC, after {delay}"
    if alert.ended_at is not None:
        lasted = format_duration(alert.ended_at - alert.started_at)
        why = ", when the model changed" if alert.resolution == "model_changed" else ""
        yield f"Ended     {moment(alert.ended_at)} UTC, after {lasted}{why}"
    yield f"Peak      score {alert.peak_score:.1f}, by model {alert.model_version}"


def _tags(alert: "Alert", config: "Config") -> Iterator[str]:
    import numpy as np

    from ntlstream.wording import moment, numbers, sentence

    if not alert.evidence:
        return
    rows = _history(alert, config)
    ticks = int(rows.time[-1] - rows.time[0]) // config.period + 1 if len(rows) else 0
    width = min(ticks, _WIDTH)
    column = (rows.time - rows.time[:1]) // config.period * width // max(ticks, 1)
    during = (rows.time >= alert.started_at) & (rows.time <= (alert.ended_at or np.inf))
    marks = "".join(np.where(np.isin(np.arange(width), column[during]), "^", " "))
    for rank, (item, values) in enumerate(zip(alert.evidence, rows.values.T, strict=True), 1):
        about = config.tags[item.tag].description if item.tag in config.tags else None
        moved = f"moved {'first, ' if item.moved_first else ''}at {moment(item.moved_at)}"
        yield ""
        yield f"{rank}. {sentence(item)}"
        yield "   " + "; ".join(filter(None, [about, f"{item.share:.0%} of the evidence", moved]))
        if not np.isnan(values).all():
            low, high = numbers(np.nanmin(values), np.nanmax(values))
            yield f"   {_sparkline(column, values, width)}  {low} to {high}"
            yield f"   {marks}"
    yield ""
    if len(rows):
        yield f"Trends run from {moment(rows.time[0])} to {moment(rows.time[-1])}; ^ is the alert."
    else:
        yield "No trends: the stored history does not cover this alert."


def _history(alert: "Alert", config: "Config") -> "Rows":
    from ntlstream.store.history import read_rows

    at, reach = alert.evidence[0].at, _REACH * config.period
    margin = max((alert.ended_at or at) - alert.started_at, 20 * config.period)
    start = max(alert.started_at - margin, at - reach)
    end = min((alert.ended_at or at + reach) + margin // 2, at + reach)
    return read_rows(config, start, end).with_tags(tuple(alert.tags))


def _sparkline(column: "Ints", values: "Floats", width: int) -> str:
    """Each column shows its value furthest from the median, so that a spike is never lost."""
    import numpy as np

    low, usual, high = np.nanquantile(values, [0, 0.5, 1])
    bars = ""
    for index in range(width):
        seen = values[(column == index) & ~np.isnan(values)]
        if len(seen):
            height = (seen[np.abs(seen - usual).argmax()] - low) / ((high - low) or 1)
            bars += _BARS[round(height * (len(_BARS) - 1))]
        else:
            bars += " "
    return bars
