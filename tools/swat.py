"""The SWaT benchmark, for those who have iTrust's files.

It trains on the normal recording without its first 21,600 rows, in which the plant starts up (Qiu
2023, section 3.1.3), and backtests the whole attack recording. Unlike there, the threshold comes
from the alert budget and sees no label, and constant tags are kept. It stores no state.
"""

import sys
from pathlib import Path

import click

from ntlstream.backtest.run import backtest
from ntlstream.backtest.summary import print_summary
from ntlstream.config.load import load_config
from ntlstream.daemon.logs import configure_logging
from ntlstream.errors import UserError
from ntlstream.sources.files.read import read_recording
from ntlstream.training.suite import train

SETTINGS = Path(__file__).parents[1] / "configs" / "swat.yaml"
START_UP_ROWS = 21_600

_PATH = click.Path(path_type=Path)


@click.command(help=__doc__)
@click.argument("normal", type=_PATH)
@click.argument("attack", type=_PATH)
@click.option("--out", required=True, type=_PATH, help="The folder for the backtest's files.")
@click.option("--config", "settings", type=_PATH, default=SETTINGS, help="[default: swat.yaml]")
def main(normal: Path, attack: Path, out: Path, settings: Path) -> None:
    configure_logging()
    try:
        config = load_config(settings)
        click.echo("Reading both recordings", err=True)
        training, judged = (read_recording([path], config) for path in (normal, attack))
        if len(training.time) <= START_UP_ROWS:
            raise UserError(f"{normal}: ends within the {START_UP_ROWS:,} rows of start-up.")
        if judged.labels is None or not (judged.labels == 1).any():
            raise UserError(f"{attack}: has no row labelled Attack. Name the normal file first.")
        rows = training.rows(config)
        rows = rows[rows.time >= training.time[START_UP_ROWS]]
        click.echo(f"Training on {len(rows):,} rows of {len(rows.tags)} tags")
        with click.progressbar(length=200, file=sys.stderr) as bar:
            bundle = train(rows, config, lambda _, done: bar.update(round(100 * done) - bar.pos))
            summary = backtest(
                config,
                bundle,
                judged,
                out,
                progress=lambda done: bar.update(100 + round(100 * done) - bar.pos),
            )
    except UserError as error:
        raise click.ClickException(str(error)) from None
    print_summary(summary)


if __name__ == "__main__":
    main()
