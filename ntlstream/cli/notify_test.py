from pathlib import Path

import click

from ntlstream.cli.options import config_option
from ntlstream.errors import UserError
from ntlstream.wording import printable


@click.command("notify-test")
@config_option
@click.argument("names", metavar="[CHANNEL]...", nargs=-1)
def notify_test(config_path: Path, names: tuple[str, ...]) -> None:
    """Fire and resolve a test alert on each channel, or on those named.

    It really notifies people, whatever the routes and silences say. The alert is not stored.
    """
    import asyncio

    from ntlstream.config.load import load_config
    from ntlstream.notify.trial import try_channels

    config = load_config(config_path)
    if not config.channels:
        raise UserError(f"{config_path}: has no channels. Add one, as docs/channels.md shows.")
    for name in sorted(set(names) - config.channels.keys()):
        raise UserError(f'No channel is called "{name}". Choose from {", ".join(config.channels)}.')

    def say(line: str) -> None:
        click.echo(printable(line))

    if failed := asyncio.run(try_channels(config, names or config.channels, say)):
        raise UserError(
            f"The test did not get through to {', '.join(failed)}. Check their settings."
        )
