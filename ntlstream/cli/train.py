import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ntlstream.cli.options import config_option
from ntlstream.errors import UserError
from ntlstream.wording import printable

if TYPE_CHECKING:
    from ntlstream.bundle import Bundle
    from ntlstream.config.schema import Config
    from ntlstream.records import Rows


@click.command()
@config_option
@click.argument("files", nargs=-1, type=click.Path(path_type=Path), metavar="[FILE]...")
@click.option("--background", is_flag=True, hidden=True)  # how the daemon runs it
def train(config_path: Path, files: tuple[Path, ...], background: bool) -> None:
    """Train a model on recordings, or without any on the stored history.

    The model becomes the active one, and a running daemon takes it up.
    """
    if background:
        os.nice(10)
        threading.Thread(target=_end_with_the_parent, daemon=True).start()

    from ntlstream.config.load import load_config

    config = load_config(config_path)
    bundle = train_and_publish(config, files)

    from ntlstream.describe import describe

    for line in describe(bundle, config):
        click.echo(printable(line))


def train_and_publish(config: "Config", files: Sequence[Path]) -> "Bundle":
    from ntlstream.sources.files import read_recording
    from ntlstream.store import registry
    from ntlstream.store.database import check_writable

    check_writable(config)
    rows = read_recording(files, config).rows(config) if files else _stored_rows(config)
    with _progress() as progress:
        from ntlstream.training import suite

        bundle = suite.train(rows, config, progress)
    registry.publish(config, bundle)
    return bundle


def _stored_rows(config: "Config") -> "Rows":
    from ntlstream.store import history
    from ntlstream.training.limits import max_rows

    stored = history.stored_tags(config)
    if not stored:
        raise UserError(
            f"{config.state_dir}: holds no history to train on. Name a recording, as in "
            "`ntlstream train normal.csv`, or let `ntlstream serve` record first."
        )
    tags = tuple(config.tags) or tuple(tag for tag in stored if tag not in config.not_tags)
    return history.newest_rows(config, max_rows(len(tags))).with_tags(tags)


def _end_with_the_parent() -> None:
    """The daemon holds the other end of standard input and never writes to it."""
    os.read(0, 1)
    os._exit(1)


@contextmanager
def _progress() -> Iterator[Callable[[str, float], None]]:
    if not sys.stderr.isatty():
        yield _plain_progress()
        return

    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("Training: {task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda stage, done: bar.update(task, description=stage, completed=done)


def _plain_progress() -> Callable[[str, float], None]:
    """A line for each fifth of the work, and one a minute if those are far apart."""
    fifth, said_at = -1, 0.0

    def say(stage: str, done: float) -> None:
        nonlocal fifth, said_at
        if int(done * 5) > fifth or time.monotonic() - said_at > 60:
            fifth, said_at = int(done * 5), time.monotonic()
            click.echo(f"Training: {done:.0%}, {stage}", err=True)

    return say
