from collections.abc import Iterator
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ntlstream.cli import plant_state
from ntlstream.cli.operators import author_option
from ntlstream.cli.options import config_option
from ntlstream.errors import UserError
from ntlstream.times import in_zone, parse_duration
from ntlstream.wording import amount, printable, zoned

if TYPE_CHECKING:
    from ntlstream.console.tag_list import TagJson


@click.group()
def tags() -> None:
    """List the tags, and take one out of service."""


@tags.command("list")
@config_option
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
def list_(config_path: Path, as_json: bool) -> None:
    """Each tag's kind, its health in the newest stored row, and its drift."""
    import msgspec

    from ntlstream.console.tag_list import tag_list

    config = plant_state.to_read(config_path)
    found = tag_list(config)
    if not found:
        click.echo("No tags are known yet. Train a model, or let `ntlstream serve` run.", err=True)
    elif as_json:
        click.echo(msgspec.json.Encoder().encode_lines(found), nl=False)
    else:
        table = [["Tag", "Area", "Kind", "Health", "Drift"]]
        table += [list(_cells(tag, config.zone)) for tag in found]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for line in table:
            click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


@tags.command()
@config_option
@click.argument("tag")
@click.option("--for", "duration", required=True, help="Such as 8h or 7d; at most 90d.")
@click.option("--reason", required=True, help="Why, for those on the next shift.")
@author_option
def suspend(config_path: Path, tag: str, duration: str, reason: str, author: str) -> None:
    """Stop judging TAG, limits included, and judge the other tags without it.

    Its readings are still stored, but no model learns from them.
    """
    from ntlstream.store import known_tags, suspensions

    config = plant_state.to_change(config_path)
    try:
        length = parse_duration(duration)
    except ValueError as error:
        raise UserError(f"--for: {error}.") from None
    known_tags.check(config, [tag])
    made = suspensions.suspend(config, tag, length, author, reason)
    click.echo(printable(f"{tag} is suspended until {zoned(made.ends_at, config.zone)}."))
    if warning := suspensions.warning(config, tag):
        click.echo(warning)


@tags.command()
@config_option
@click.argument("tag")
@author_option
def resume(config_path: Path, tag: str, author: str) -> None:
    """Watch a suspended TAG again."""
    from ntlstream.store import suspensions

    suspensions.resume(plant_state.to_change(config_path), tag, author)
    click.echo(printable(f"{tag} is watched again."))


def _cells(tag: "TagJson", zone: tzinfo) -> Iterator[str]:
    kind = (tag["kind"] or "") + " input" * (tag["role"] == "input")
    health, drift, unit = tag["health"].replace("_", " "), "", tag["unit"]
    if out := tag["suspension"]:
        until = in_zone(out["ends_at"], zone)
        health += f" until {until}, by {out['author']}: {out['reason']}"
    if tag["drift"]:
        drift = f"{amount(tag['drift'], unit)}, at {amount(tag['drift_a_day'], unit)} a day"
    return map(printable, [tag["tag"], tag["area"] or "", kind.strip(), health, drift])
