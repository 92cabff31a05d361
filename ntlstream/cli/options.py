"""Parameters that several commands share."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ntlstream.errors import UserError
from ntlstream.times import from_datetime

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


def instant(text: str, config: "Config") -> int:
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise UserError(f'"{text}" is not a time. Write it as 2026-03-02T06:00.') from None
    return from_datetime(parsed if parsed.tzinfo else parsed.replace(tzinfo=config.files.timezone))
