"""The daemon of a single plant. A failure of the plant or of its console ends the process."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from pathlib import Path

import structlog

from ntlstream.config.schema import Config
from ntlstream.console.roster import Roster
from ntlstream.console.server import Console
from ntlstream.daemon.plant.running import Host, RunningPlant
from ntlstream.daemon.plant.worker import OpenSource
from ntlstream.store.locks import sole_daemon

log = structlog.get_logger()


def run_daemon(
    config: Config,
    config_path: Path,
    open_source: OpenSource,
    shadow: bool = False,
    listening: Callable[[Console], None] | None = None,
) -> bool:
    """Returns True if the source finished, False after SIGTERM or SIGINT."""
    with ExitStack() as stack:
        stack.enter_context(sole_daemon(config))
        stack.enter_context(structlog.contextvars.bound_contextvars(plant=config.plant))
        log.info("starting", state_dir=str(config.state_dir), channels=list(config.channels))
        console = Console(config.http, config.state_dir) if config.http.listen else None
        if console:
            stack.callback(console.close)
            log.info("console listening", url=console.url, token_from=console.token_place)
        host = Host(shadow, console.url if console else None)
        plant = RunningPlant(config, config_path, open_source, host)
        if console and listening:
            listening(console)
        finished = asyncio.run(_run(plant, console))
        log.info("stopped")
        return finished


def stop_signal() -> asyncio.Event:
    signalled = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    return signalled


async def _run(plant: RunningPlant, console: Console | None) -> bool:
    signalled = stop_signal()
    roster = Roster({plant.view.config.plant: plant.view})
    async with console.serving(roster) if console else nullcontext():
        await plant.run(signalled)
    return not signalled.is_set()
