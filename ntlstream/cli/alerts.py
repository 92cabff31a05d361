from collections.abc import Iterator, Sequence
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ntlstream.cli import plant_state
from ntlstream.cli.options import config_option, instant
from ntlstream.errors import UserError
from ntlstream.records import FOREVER, Alert
from ntlstream.times import format_duration, format_instant, parse_instant
from ntlstream.wording import headline, printable, verdict_name, zoned

if TYPE_CHECKING:
    from ntlstream.store.incidents import Incident


@click.command()
@config_option
@click.option("--since", metavar="TIME", help="As 2026-03-02T06:00, or 8h for that long ago.")
@click.option("--until", metavar="TIME", help="Likewise.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
def alerts(config_path: Path, since: str | None, until: str | None, as_json: bool) -> None:
    """List the daemon's alerts, the oldest first, with acknowledgements, verdicts and notes.

    --since and --until choose those that were open at some time in that span.
    """
    import msgspec

    from ntlstream.store import incidents
    from ntlstream.store.alerts import during
    from ntlstream.store.database import reading

    config = plant_state.to_read(config_path)
    start = -FOREVER if since is None else instant(since, config, or_ago=True)
    end = FOREVER if until is None else instant(until, config, or_ago=True)
    if end < start:
        raise UserError("--until is before --since. Swap them.")
    with reading(config) as db:
        found = [(alert, incidents.of(db, alert.id)) for alert in during(db, start, end)]
    if as_json:
        for alert, incident in found:
            click.echo(msgspec.json.encode({**alert.to_json(), **incident}))
    elif found:
        _print_table(found, config.zone)
    elif since or until:
        click.echo("No stored alert was open in that span.", err=True)
    else:
        click.echo("No alerts. `ntlstream serve` raises them.", err=True)


def _print_table(found: Sequence[tuple[Alert, "Incident"]], zone: tzinfo) -> None:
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
        for alert, _ in found
    ]
    if not any(alert.area for alert, _ in found):
        lines = [(*line[:-2], line[-1]) for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    remarks = [[], *(list(in_words(*each, zone)) for each in found)]
    for line, below in zip(lines, remarks, strict=True):
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())
        for remark in below:
            click.echo(" " * (widths[0] + 2) + printable(remark))


def in_words(alert: Alert, incident: "Incident", zone: tzinfo) -> Iterator[str]:
    """What people have made of it, a line each."""
    verdict = incident["verdict"] and verdict_name(incident["verdict"], alert.kind)
    facts = {"verdict": verdict, "cause": incident["cause"], "work order": incident["work_order"]}
    yield from (f"{name}: {fact}" for name, fact in facts.items() if fact)
    acknowledgements = incident["acknowledgements"]
    said = [("acknowledged", each) for each in acknowledgements]
    said += [("noted", each) for each in incident["notes"] if each not in acknowledgements]
    for action, each in sorted(said, key=lambda pair: pair[1]["at"]):
        at, text = zoned(parse_instant(each["at"], zone), zone), each["text"]
        yield f"{action} by {each['author']} at {at}" + (text and f": {text}")
