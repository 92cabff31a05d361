"""Parameters that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ntlstream.errors import UserError
from ntlstream.system.clock import now
from ntlstream.times import parse_instant, parse_past

if TYPE_CHECKING:
    from ntlstream.config.schema import Config

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(path_type=Path),
    default="plant.yaml",
    show_default=True,
    help="The plant's settings.",
)


def instant(text: str, config: "Config", *, or_ago: bool = False) -> int:
    try:
        return parse_past(text, config.zone, now()) if or_ago else parse_instant(text, config.zone)
    except ValueError as error:
        raise UserError(f"{error}.") from None
