from pathlib import Path

import click

from ntlstream.cli import plant_state
from ntlstream.cli.options import config_option
from ntlstream.errors import UserError


@click.command()
@config_option
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    metavar="FILE.parquet",
    help="The file to write.",
)
def export(config_path: Path, out: Path) -> None:
    """Write the stored rows and their scores to a Parquet file."""
    from ntlstream.store import history

    config = plant_state.to_read(config_path)
    if out.suffix.lower() != ".parquet":
        raise UserError(f"{out}: export writes Parquet. Give a name that ends in .parquet.")
    if out.resolve().is_relative_to((config.state_dir / "archive").resolve()):
        raise UserError(f"{out}: this folder is the plant's archive. Export to another.")
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        rows = history.export(config, out)
    except OSError as error:  # which names the draft, not the user's file
        raise UserError(f"{out}: {error.strerror or error}. Export to another place.") from None
    click.echo(f"Wrote {rows:,} rows to {out}.")
