from pathlib import Path

import click

from ntlstream.cli import plant_state
from ntlstream.cli.options import config_option
from ntlstream.errors import UserError
from ntlstream.wording import printable, zoned


@click.command()
@config_option
@click.option(
    "--out", type=click.Path(path_type=Path), required=True, metavar="FOLDER", help="A new folder."
)
def backup(config_path: Path, out: Path) -> None:
    """Copy the plant's history, models, alerts and journal, whether or not the daemon runs."""
    from ntlstream.store.backup import write

    if out.exists():
        raise UserError(f"{out}: exists already. Name a new folder for each backup.")
    config = plant_state.to_read(config_path)
    if out.resolve().is_relative_to(config.state_dir.resolve()):
        raise UserError(f"{out}: is inside the state folder. Put the backup on another disk.")
    try:
        files = write(config, out).files.values()
    except OSError as error:  # which names the draft, not the user's folder
        raise UserError(f"{out}: not written: {error.strerror or error}.") from None
    size = sum(file.size for file in files) / 1e6
    click.echo(printable(f"Backed up {len(files):,} files, {size:,.1f} MB, to {out}."))


@click.command()
@config_option
@click.argument("source", type=click.Path(path_type=Path), metavar="FOLDER")
def restore(config_path: Path, source: Path) -> None:
    """Put the plant back as it was at a backup. What came since is read again, if it can be.

    Stop the daemon first, unless it is a group's. What the state folder held is set aside.
    """
    from ntlstream.store import backup, shared
    from ntlstream.store.locks import sole_daemon

    config, group = plant_state.load(config_path)
    taken = f"the backup of {zoned(backup.read(source).taken_at, config.zone)}"
    if group:
        shared.Copies(group, config.plant).offer(config, source)
        click.echo(f"The plant's owner will carry on from {taken}.")
        return
    with sole_daemon(config):
        aside = backup.restore(config, source)
    click.echo(f"Restored {taken}.")
    if aside:
        click.echo(printable(f"What was there is in {aside}. Delete it once all is well."))
