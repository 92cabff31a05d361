import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from ntlstream.cli import plant_state
from ntlstream.cli.models import find_entry
from ntlstream.cli.options import config_option
from ntlstream.cli.train_request import Request
from ntlstream.errors import UserError
from ntlstream.wording import printable

if TYPE_CHECKING:
    from ntlstream.config.schema import Config
    from ntlstream.detection.bundle import Bundle
    from ntlstream.records import Rows
    from ntlstream.store.registry import Entry


@click.command()
@config_option
@click.argument("files", nargs=-1, type=click.Path(path_type=Path), metavar="[FILE]...")
@click.option(
    "--labels",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Known faults, in columns start and end.",
)
@click.option(
    "--exclude",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Spans to leave out, in the same form.",
)
@click.option("--from", "start", metavar="TIME", help="Leave out what is earlier than this.")
@click.option("--to", "end", metavar="TIME", help="Leave out what is later.")
@click.option("--drop", multiple=True, metavar="TAG", help="Stop watching it. Can be repeated.")
@click.option("--for", "cause", hidden=True)  # how the daemon runs it
def train(config_path: Path, cause: str | None, **asked: Any) -> None:
    """Train a model on recordings, or without any on the stored history.

    The first model becomes active. A later one does if it passes the gate, where it is replayed
    beside the active one. A running daemon then takes it up.

    Faults that files.label_column marks count as known too. Later retraining heeds all this.

    Without FILE, a model from an earlier release is trained anew, with the rows that it keeps.
    """
    if cause:
        os.nice(10)
        threading.Thread(target=_end_with_the_parent, daemon=True).start()

    from ntlstream.config.load import load_config

    config = load_config(config_path) if cause else plant_state.to_change(config_path)
    bundle, entry = train_and_submit(config, Request(**asked), cause or "command")

    from ntlstream.detection.describe import describe

    for line in describe(bundle, config):
        click.echo(printable(line))
    click.echo(f"\n{'Now active' if entry.promoted else 'Refused by the gate'}. {entry.reason}")
    if not entry.promoted:
        click.echo(f"To use it all the same: ntlstream models promote {bundle.version}")


def train_and_submit(
    config: "Config", request: Request, cause: str = "command"
) -> tuple["Bundle", "Entry"]:
    from ntlstream.store import registry
    from ntlstream.store.database import check_writable

    check_writable(config)
    bundle, entry, replaced = _train(config, request, cause)
    return bundle, registry.submit(config, bundle, entry, replaced)


def working_bundle(config: "Config") -> "Bundle":
    """The active model. One from an earlier release is first upgraded, as the daemon would."""
    from ntlstream.store import registry
    from ntlstream.store.database import BACKUP_MANIFEST, reading

    with reading(config) as db:
        version = registry.active_version(db)
    if registry.is_outdated(config, version):
        click.echo(f"Model {version} is from an earlier release, so it is trained anew.", err=True)
        if (config.state_dir / BACKUP_MANIFEST).exists():  # which is never changed
            return _train(config, Request(), "upgrade")[0]
        train_and_submit(config, Request(), "upgrade")
    return registry.active_bundle(config)


def kept_bundle(config: "Config", prefix: str) -> "Bundle":
    from ntlstream.store import registry
    from ntlstream.store.database import reading

    with reading(config) as db:
        return registry.load_bundle(config, find_entry(registry.entries(db), prefix).version)


def _train(config: "Config", request: Request, cause: str) -> tuple["Bundle", "Entry", str | None]:
    """Also returns the version that was active."""
    from ntlstream.store import registry
    from ntlstream.store.database import reading
    from ntlstream.training.gate import Decision, lost_tags
    from ntlstream.training.history.stored import estimated_contamination, stored_past
    from ntlstream.training.retrain import retrain
    from ntlstream.training.upgrade import upgrade

    now, past = time.time_ns() // 1000, stored_past(config)
    with reading(config) as db:
        version = registry.active_version(db)
    active, kept = _loaded(config, version)
    recorded, told = request.read(
        config, past, active.tags if active else kept.tags if kept else ()
    )
    if cause == "upgrade" and active:  # another process has upgraded it meanwhile
        with reading(config) as db:
            return active, next(e for e in registry.entries(db) if e.version == version), version
    if recorded is None and kept is None and not past.tags:
        raise UserError(
            f"{config.state_dir}: holds no history to train on. Name a recording, as in "
            "`ntlstream train normal.csv`, or let `ntlstream serve` record first."
        )
    estimate = min(estimated_contamination(config) or 0, 0.4)
    if 0 < config.training.contamination < estimate:  # it is an upper limit, so it only ever rises
        config = config.trained_with(contamination=estimate)
    with _progress() as progress:
        if kept is not None and recorded is None:
            bundle = upgrade(config, kept, past, progress, told)
        else:
            bundle, decision = retrain(config, active, past, recorded, progress, told)
    if kept is not None:  # the gate cannot replay that model
        decision = Decision(True, f"It replaces {version}, which is from an earlier release.")
        if recorded is not None:
            read = list(compress(kept.tags, np.isfinite(kept.values).sum(0)))
            decision = lost_tags(bundle, read, config) or decision
    newest = past.last if past.tags else None
    entry = registry.Entry(bundle.version, now, newest, cause, decision.promoted, decision.reason)
    return bundle, entry, version


def _loaded(config: "Config", version: str | None) -> tuple["Bundle | None", "Rows | None"]:
    """The model, or else the rows that it keeps if it is outdated. A damaged one gives neither."""
    from ntlstream.detection.bundle import OutdatedError
    from ntlstream.store.registry import load_bundle

    try:
        return load_bundle(config, version) if version else None, None
    except OutdatedError as outdated:
        return None, outdated.rows
    except UserError:
        return None, None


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
