import getpass
import os
from pathlib import Path

import click

from ntlstream.cli import plant_state
from ntlstream.cli.options import config_option, instant
from ntlstream.errors import UserError
from ntlstream.times import parse_duration
from ntlstream.wording import printable, zoned


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


author_option = click.option(
    "--author", default=_login, metavar="NAME", help="For the journal. The default is your login."
)


@click.command()
@config_option
@click.argument("alert_id", metavar="ID")
@click.option("--note", default="", help="What you are doing about it.")
@author_option
def ack(config_path: Path, alert_id: str, note: str, author: str) -> None:
    """Acknowledge an alert, which stops its reminders and its escalation.

    It pages again if another tag joins it or passes a limit.
    """
    from ntlstream.store.alerts import find_alert
    from ntlstream.store.journal import acknowledge

    config = plant_state.to_change(config_path)
    alert = find_alert(config, alert_id)
    done = acknowledge(config, alert, author, note)
    at = zoned(done.at, config.zone)
    click.echo(printable(f"Alert {alert.id}: acknowledged by {done.author} at {at}."))
    if note.strip():
        click.echo("Your note is in the journal.")


@click.command()
@config_option
@click.argument("alert_id", metavar="[ID]", required=False)
@click.option("--for", "duration", metavar="DURATION", help="Such as 30m, 8h or 7d; at most 30d.")
@click.option("--from", "start", metavar="TIME", help="Plan it ahead, as 2026-03-02T06:00.")
@click.option("--reason", help="Why, for those on the next shift.")
@click.option("--tag", metavar="PATTERN", help="Only such tags, as in 'FT2*'.")
@click.option("--area", metavar="PATTERN", help="Only the tags of this area.")
@click.option("--kind", help="Only alerts of this kind, such as anomaly, trend or health.")
@click.option("--lift", type=int, metavar="NUMBER", help="End a silence that `status` lists.")
@author_option
def silence(
    config_path: Path,
    alert_id: str | None,
    duration: str | None,
    start: str | None,
    reason: str | None,
    tag: str | None,
    area: str | None,
    kind: str | None,
    lift: int | None,
    author: str,
) -> None:
    """Hold back notifications for a time: of the alert ID, or of all that match.

    Detection goes on, and an alert that is still open at the end is sent then. A tag that
    joins an alert later still pages, unless it matches too.
    """
    from ntlstream.store import silences
    from ntlstream.store.alerts import find_alert

    config = plant_state.to_change(config_path)
    if lift is not None:
        silences.lift(config, lift, author)
        click.echo(f"Silence {lift} is lifted.")
        return
    if duration is None or reason is None:
        raise UserError(
            'A silence needs an end and a reason, such as: --for 2h --reason "pump swap"'
        )
    try:
        length = parse_duration(duration)
    except ValueError as error:
        raise UserError(f"--for: {error}.") from None
    whole_id = None if alert_id is None else find_alert(config, alert_id).id
    scope = silences.Scope(whole_id, kind, tag, area)
    starts_at = None if start is None else instant(start, config)
    made = silences.create(config, scope, length, author, reason, starts_at)
    planned = "" if start is None else f" from {zoned(made.starts_at, config.zone)}"
    until = zoned(made.ends_at, config.zone)
    click.echo(printable(f"Silence {made.id}: {scope}{planned} until {until}."))
