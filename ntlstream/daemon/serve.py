"""The daemon's one entry point. A single plant is run as a fleet of one.

| | A folder of plants | One plant's file |
|---|---|---|
| A plant fails | Its channels are told, and it starts again | The error ends the process |
| Its source finishes | It starts again | The process ends |
| Its settings change | It starts again with them | Nothing, until the next start |
"""

import asyncio
import resource
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path

import structlog

from ntlstream.config.fleet import PLANTS, FleetSettings
from ntlstream.config.load import load_fleet, plant_files
from ntlstream.config.schema import Config
from ntlstream.console.server import Console
from ntlstream.daemon.fleet import Fleet
from ntlstream.daemon.folder import Folder, PlantFile, SingleFile
from ntlstream.daemon.health.down_alerts import DownAlerts
from ntlstream.daemon.plant.runtime import Runtime
from ntlstream.daemon.plant.supervisor import OpenPlantSource
from ntlstream.errors import UserError
from ntlstream.store.locks import sole_daemon
from ntlstream.store.shared import check_mounted
from ntlstream.store.tokens import Tokens
from ntlstream.system.clock import SYSTEM_CLOCK, Clock
from ntlstream.system.privacy import close_folder

THREADS = 32  # for short calls; a few that wait for a locked store must leave enough for the rest

log = structlog.get_logger()


async def serve(
    plants: Path | PlantFile,
    open_source: OpenPlantSource,
    *,
    shadow: bool = False,
    clock: Clock = SYSTEM_CLOCK,
    stop: asyncio.Event | None = None,
    listening: Callable[[Console], None] | None = None,
) -> bool:
    """Runs a folder of plants, or one, until `stop` is set: by default, by SIGTERM or SIGINT.

    Returns True if a single plant's source finished first. `listening` is called once the console
    answers.
    """
    _raise_limits()
    with ExitStack() as stack:
        files: Folder | SingleFile
        if isinstance(plants, PlantFile):
            settings, files, size = _open_single(plants.config, stack), SingleFile(plants), None
        else:
            settings, files = _open_folder(plants, shadow, stack)
            size = len(files.plants)
        common = settings.common_dir
        close_folder(common)
        console = None
        if settings.http.listen:
            # A plant that is served alone from a fleet's folder takes the fleet's people too.
            around = load_fleet(plants.path.parent) if isinstance(plants, PlantFile) else None
            console = Console(settings.http, common, Tokens.within((around or settings).common_dir))
            stack.callback(console.close)
            log.info("console listening", url=console.url, token_from=console.token_place)
        runtime = Runtime(clock, shadow, console.url if console else None, size)
        down_alerts = DownAlerts(common / "alarms", runtime.console_url, clock)
        fleet = Fleet(files, runtime, open_source, down_alerts, settings.group, console)

        stop = stop or _stop_signal()
        running = asyncio.create_task(fleet.run(stop))
        running.add_done_callback(lambda _: fleet.presentable.set())
        await fleet.presentable.wait()
        async with console.serving(fleet.roster) if console else nullcontext():
            if console and listening and not running.done():
                listening(console)
            await running
        log.info("stopped")
        return not stop.is_set()


def _open_single(config: Config, stack: ExitStack) -> FleetSettings:
    stack.enter_context(sole_daemon(config))
    stack.enter_context(structlog.contextvars.bound_contextvars(plant=config.plant))
    log.info("starting", state_dir=str(config.state_dir), channels=list(config.channels))
    return FleetSettings.model_construct(state_dir=config.state_dir, http=config.http)


def _open_folder(path: Path, shadow: bool, stack: ExitStack) -> tuple[FleetSettings, Folder]:
    given = load_fleet(path)
    settings, folder = given or FleetSettings(state_dir=path / "state"), Folder(path, given)
    if shadow and settings.group:
        raise UserError(
            "--shadow would take plants from the other workers and notify nobody of them. "
            "Try the plants in a folder whose fleet.yaml has no group."
        )
    if not plant_files(path):
        raise UserError(f"{path}: holds no plant's .yaml file. `ntlstream init` drafts one.")
    if not (settings.state_dir / "state.db").exists():
        with suppress(OSError):  # each plant may have a state_dir of its own
            (settings.state_dir / PLANTS).mkdir(parents=True, exist_ok=True)
    folder.scan()
    if given:
        stack.enter_context(sole_daemon(Config.model_construct(state_dir=given.state_dir)))
    if settings.group:
        check_mounted(settings.group)
    log.info("starting", plants=len(folder.plants))
    return settings, folder


def _raise_limits() -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
    with suppress(ValueError):  # the usual 1,024 descriptors are enough for only a hundred plants
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _stop_signal() -> asyncio.Event:
    signalled = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    return signalled
