import signal
import sys
from functools import partial
from pathlib import Path

import click

from ntlstream.cli.options import config_option
from ntlstream.errors import UserError


@click.command()
@config_option
@click.option("--shadow", is_flag=True, help="Record alerts, and notify nobody.")
def serve(config_path: Path, shadow: bool) -> None:
    """Watch the plant: read Kafka, score each tick and send alerts.

    With no model yet, it records history and trains one when it has enough.
    SIGTERM or Ctrl-C stops it, and the next start carries on from there.
    """
    for number in (signal.SIGTERM, signal.SIGINT):  # until the daemon takes them over
        signal.signal(number, lambda *_: sys.exit(0))

    from ntlstream.config.load import load_config
    from ntlstream.daemon.app import run_daemon
    from ntlstream.sources.kafka import KafkaSource

    config = load_config(config_path)
    if config.source is None:
        raise UserError(
            f"{config_path}: serve needs a source. Add, for example: "
            "source: {kafka: {bootstrap_servers: [127.0.0.1:9092], topics: [sensors]}}"
        )
    run_daemon(config, config_path, partial(KafkaSource, config), shadow)
