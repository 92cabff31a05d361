from pathlib import Path

import click

from ntlstream.cli import plant_state
from ntlstream.cli.options import config_option
from ntlstream.times import SECOND, format_instant
from ntlstream.wording import printable


@click.command()
@config_option
def rejected(config_path: Path) -> None:
    """Show the input that the daemon could not score, and why."""
    from ntlstream.store.rejections import list_rejections

    config = plant_state.to_read(config_path)
    counts, samples = list_rejections(config)
    for seen_at, item in samples:
        seen = format_instant(seen_at - seen_at % SECOND, config.zone)
        click.echo(printable(f"{seen}  {item.partition}  {item.reason}: {item.detail}"))
        if item.sample:
            click.echo(f"    {printable(item.sample.decode(errors='backslashreplace'))}")
    totals = ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
    click.echo(f"Rejected in all: {totals or 'nothing'}.")
    if "late" in counts:
        click.echo("Late readings are kept as history, for `export` and training.")
