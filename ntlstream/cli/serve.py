import asyncio
import gc
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ntlstream.cli import plant_state
from ntlstream.cli.options import config_option
from ntlstream.errors import UserError
from ntlstream.system.clock import Clock

if TYPE_CHECKING:
    from ntlstream.config.schema import Config


@click.command()
@config_option
@click.option("--shadow", is_flag=True, help="Record alerts, and notify nobody.")
@click.make_pass_decorator(Clock, ensure=True)  # the machine's, unless a caller passes obj=
def serve(clock: Clock, config_path: Path, shadow: bool) -> None:
    """Watch the plant: read its source, score each tick and send alerts.

    With no model yet, it records history and trains one when it has enough.
    SIGTERM or Ctrl-C stops it, and the next start carries on from there.

    With a folder as --config, it watches the plant of each .yaml file there.
    """
    for number in (signal.SIGTERM, signal.SIGINT):  # until the daemon takes them over
        signal.signal(number, lambda *_: sys.exit(0))

    import ntlstream.daemon.serve
    from ntlstream.daemon.folder import PlantFile
    from ntlstream.sources.live import opener

    gc.freeze()  # or each full collection walks all that was imported, and holds up an alert
    gc.set_threshold(20_000, 10, 10)  # a fleet makes and drops so many a second, in no cycles
    sys.setswitchinterval(0.000_5)  # or a console's view holds up each step of an alert by 5 ms
    folder = config_path.is_dir()
    plants = config_path if folder else PlantFile(config_path, _single_plant(config_path))
    open_source = opener(many_plants=folder)
    asyncio.run(ntlstream.daemon.serve.serve(plants, open_source, shadow=shadow, clock=clock))


def _single_plant(config_path: Path) -> "Config":
    from ntlstream.config.inputs import NO_SOURCE

    config, group = plant_state.load(config_path)
    if group:
        raise UserError(
            f"{config_path}: is a group's plant, and may be running on a worker. Give its folder "
            "as --config."
        )
    if config.source is None:
        raise UserError(f"{config_path}: serve needs a source. {NO_SOURCE}")
    return config
