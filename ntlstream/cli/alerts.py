from collections.abc import Sequence
from datetime import tzinfo
from pathlib import Path

import click

from ntlstream.cli import plant_state
from ntlstream.cli.options import config_option
from ntlstream.records import Alert
from ntlstream.times import format_duration, format_instant
from ntlstream.wording import headline, printable


@click.command()
@config_option
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
def alerts(config_path: Path, as_json: bool) -> None:
    """List the daemon's alerts, the oldest first."""
    import msgspec

    from ntlstream.store.alerts import list_alerts

    config = plant_state.to_read(config_path)
    found = list_alerts(config)
    if as_json:
        for alert in found:
            click.echo(msgspec.json.encode(alert.to_json()))
    elif found:
        _print_table(found, config.zone)
    else:
        click.echo("No alerts. `ntlstream serve` raises them.", err=True)


def _print_table(found: Sequence[Alert], zone: tzinfo) -> None:
    lines: list[tuple[str, ...]] = [("ID", "STATE", "STARTED", "LASTED", "PEAK", "AREA", "WHY")]
    lines += [
        (
            alert.id,
            alert.state if alert.resolution in (None, "recovered") else str(alert.resolution),
            format_instant(alert.started_at, zone),
            "" if alert.ended_at is None else format_duration(alert.ended_at - alert.started_at),
            f"{alert.peak_score:.1f}" if alert.kind == "anomaly" else "",
            printable(alert.area or ""),
            ("" if alert.kind == "anomaly" else f"{alert.kind}: ")
            + printable(headline(alert, zone)),
        )
        for alert in found
    ]
    if not any(alert.area for alert in found):
        lines = [(*line[:-2], line[-1]) for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())
