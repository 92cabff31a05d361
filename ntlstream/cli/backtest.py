import sys
from pathlib import Path

import click

from ntlstream.cli import plant_state
from ntlstream.cli.options import config_option
from ntlstream.cli.train import kept_bundle, working_bundle


@click.command()
@config_option
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE..."
)
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path, file_okay=False),
    help="The folder for report.html, metrics.json, alerts.jsonl and scores.parquet.",
)
@click.option(
    "--labels",
    type=click.Path(path_type=Path),
    metavar="INTERVALS.csv",
    help="Known faults, in columns start and end. Takes the place of files.label_column.",
)
@click.option("--retrain", is_flag=True, help="Retrain along the way, as the daemon would.")
@click.option("--model", "version", metavar="VERSION", help="Try this kept model instead.")
def backtest(
    config_path: Path,
    files: tuple[Path, ...],
    out: Path,
    labels: Path | None,
    retrain: bool,
    version: str | None,
) -> None:
    """Run the active model over a recording, as the daemon would, and write a report.

    It notifies nobody and changes no state, except to upgrade a model from an earlier release.
    """
    from ntlstream.config.load import load_config
    from ntlstream.sources.files.read import read_intervals, read_recording

    config = load_config(config_path)
    intervals = None if labels is None else read_intervals(labels, config)
    recording = read_recording(files, config)
    state = plant_state.to_read(config_path)
    bundle = working_bundle(state) if version is None else kept_bundle(state, version)

    from ntlstream.backtest import run
    from ntlstream.backtest.summary import print_summary

    label = f"Scoring {len(recording.time):,} rows"
    with click.progressbar(length=100, label=label, file=sys.stderr) as bar:
        summary = run.backtest(
            config,
            bundle,
            recording,
            out,
            intervals=intervals,
            retrain=retrain,
            progress=lambda done: bar.update(round(100 * done) - bar.pos),
        )
    print_summary(summary)
