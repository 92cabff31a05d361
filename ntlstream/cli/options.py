"""Parameters that several commands share."""

from pathlib import Path

import click

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(path_type=Path),
    default="plant.yaml",
    show_default=True,
    help="The plant's settings.",
)
