from pathlib import Path

import click

from ntlstream.cli import plant_state
from ntlstream.cli.operators import author_option
from ntlstream.cli.options import config_option


@click.command()
@config_option
@click.argument("alert_id", metavar="ID")
@click.argument("text", default="")
@click.option("--cause", help="What it turned out to be. Replaces the last; '' clears it.")
@click.option("--work-order", help="Its number in your maintenance system. Likewise.")
@author_option
def note(
    config_path: Path,
    alert_id: str,
    text: str,
    cause: str | None,
    work_order: str | None,
    author: str,
) -> None:
    """Add a note, a cause or a work order to an alert, open or long ended.

    A later alert that looks like this one shows them, and this one is kept past `retention`.
    """
    from ntlstream.store.alerts import find_alert
    from ntlstream.store.incidents import write_up

    config = plant_state.to_change(config_path)
    alert = find_alert(config, alert_id)
    write_up(config, alert, author, text, cause, work_order)
    click.echo(f"Alert {alert.id}: it is in the journal.")
