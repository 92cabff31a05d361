from pathlib import Path
from typing import TYPE_CHECKING

import click

from ntlstream.cli.options import config_option
from ntlstream.errors import UserError
from ntlstream.times import from_datetime
from ntlstream.wording import printable, zoned

if TYPE_CHECKING:
    from datetime import tzinfo

    from ntlstream.store.tokens import Tokens


@click.group()
def tokens() -> None:
    """Give each person a token for the console, so that the journal's names are true.

    A fleet's plants, and a group's workers, all take the same tokens.
    """


@tokens.command()
@config_option
@click.argument("name")
@click.option("--read-only", is_flag=True, help="They may look, and change nothing.")
def add(config_path: Path, name: str, read_only: bool) -> None:
    """Make a token for NAME and print it. It works at once, and cannot be shown again."""
    click.echo(_open(config_path)[0].add(name, "read-only" if read_only else "operator"))


@tokens.command()
@config_option
@click.argument("name")
def revoke(config_path: Path, name: str) -> None:
    """End NAME's token at once, also where a browser is signed in with it."""
    _open(config_path)[0].revoke(name)
    click.echo(printable(f"The token of {name} is revoked."))


@tokens.command("list")
@config_option
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
def list_(config_path: Path, as_json: bool) -> None:
    """Who has a token, and who had one."""
    import msgspec

    stored, zone = _open(config_path)
    if not (holders := stored.holders()):
        click.echo("No named tokens. `ntlstream tokens add NAME` makes one.", err=True)
    for each in holders:
        width = max(len(holder.name) for holder in holders)
        state, at = ("revoked", each.revoked_at) if each.revoked_at else ("made", each.made_at)
        line = f"{each.name:<{width}}  {each.role:<9}  {state} {zoned(from_datetime(at), zone)}"
        click.echo(msgspec.json.encode(each) if as_json else printable(line))


def _open(path: Path) -> tuple["Tokens", "tzinfo"]:
    from datetime import UTC

    from ntlstream.config.load import load_config, load_fleet
    from ntlstream.store.shared import check_mounted
    from ntlstream.store.tokens import Tokens

    config = None if path.is_dir() else load_config(path)
    fleet = load_fleet(path.parent if config else path)
    if fleet and fleet.group:
        check_mounted(fleet.group)
    if fleet:
        return Tokens.within(fleet.common_dir), config.zone if config else UTC
    if config is None:
        raise UserError(f"{path}: has no fleet.yaml, so no console. Add one with http.listen.")
    return Tokens.within(config.state_dir), config.zone
