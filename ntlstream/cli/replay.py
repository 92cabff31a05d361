import sys
from pathlib import Path

import click

from ntlstream.cli.options import config_option
from ntlstream.errors import UserError
from ntlstream.system.throttle import Throttle
from ntlstream.times import format_instant
from ntlstream.wording import printable

PROGRESS_SECONDS = 10


@click.command()
@config_option
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE..."
)
@click.option(
    "--speed",
    type=click.FloatRange(min=0.001),
    metavar="X",
    help="Play X times as fast as it was recorded.  [default: as fast as possible]",
)
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def replay(config_path: Path, files: tuple[Path, ...], speed: float | None, yes: bool) -> None:
    """Publish recordings to the plant's first Kafka topic, with their own stamps."""
    from ntlstream.config.load import load_config
    from ntlstream.sources.files.read import read_recording
    from ntlstream.sources.kafka.publish import publish

    config = load_config(config_path)
    if config.source is None or config.source.kafka is None:
        raise UserError(
            f"{config_path}: replay publishes only to Kafka, and source.kafka is missing. "
            "`ntlstream backtest` scores a recording with no server."
        )
    recording = read_recording(files, config)
    topic = printable(config.source.kafka.topics[0])
    if not yes:
        first, last = (format_instant(stamp) for stamp in recording.time[[0, -1]])
        click.echo(
            f"Publish {len(recording.time):,} rows, {first} to {last}, to the topic {topic}? "
            "A daemon that reads it takes them as the plant's own data. [y/N] ",
            nl=False,
            err=True,
        )
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise UserError("Nothing was published. Answer y, or pass --yes.")

    reports = Throttle(PROGRESS_SECONDS)
    reports.hold()  # a short replay reports no progress

    def progress(stamp: int) -> None:
        if reports.allow():
            click.echo(f"Replaying: at {format_instant(stamp)}", err=True)

    count = publish(recording, config.source, speed, progress)
    click.echo(f"Published {count:,} messages to {topic}.")
