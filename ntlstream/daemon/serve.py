"""The daemon of a folder of plants. Only a failure of the fleet itself ends the process."""

import asyncio
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from typing import Any

import structlog

from ntlstream.config.fleet import PLANTS, FleetSettings
from ntlstream.config.load import load_fleet, plant_files
from ntlstream.config.schema import Config
from ntlstream.console.roster import Absent, Roster, Sample
from ntlstream.console.server import Console
from ntlstream.daemon.app import stop_signal
from ntlstream.daemon.folder import Folder
from ntlstream.daemon.group.custody import Custody
from ntlstream.daemon.group.group import Colleague
from ntlstream.daemon.group.membership import Tenure
from ntlstream.daemon.health.alarms import Alarms
from ntlstream.daemon.plant.keeper import Keeper, OpenPlantSource
from ntlstream.daemon.plant.running import Host
from ntlstream.errors import UserError
from ntlstream.store.locks import sole_daemon
from ntlstream.store.shared import check_mounted
from ntlstream.system.threads import in_thread

LOOK_SECONDS = 1.0
SCAN_SECONDS = 5.0
CHECK_SECONDS = 5.0  # between a plant's checkups; a health alert needs a minute's trouble anyway
CHECKED_OFTEN = 200  # plants; more are checked up to four times as seldom
STOP_SECONDS = 45.0
THREADS = 32  # for short calls; a few that wait for a locked store must leave enough for the rest

log = structlog.get_logger()


def run_fleet(path: Path, open_source: OpenPlantSource, shadow: bool = False) -> None:
    with suppress(ValueError):  # the usual 1,024 descriptors are those of a hundred plants
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2
        )
    asyncio.run(serve_fleet(path, open_source, shadow))


async def serve_fleet(
    path: Path, open_source: OpenPlantSource, shadow: bool, stop: asyncio.Event | None = None
) -> None:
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
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
    with ExitStack() as stack:
        if given:
            stack.enter_context(sole_daemon(Config.model_construct(state_dir=given.state_dir)))
        common = settings.group.shared_dir if settings.group else settings.state_dir
        if settings.group:
            check_mounted(settings.group)
        console = Console(settings.http, common) if settings.http.listen else None
        if console:
            stack.callback(console.close)
            log.info("console listening", url=console.url, token_from=console.token_place)
        rarer = min(max(len(folder.plants) / CHECKED_OFTEN, 1), 4)
        host = Host(shadow, console.url if console else None, CHECK_SECONDS, rarer)
        fleet = _Fleet(
            settings, folder, host, open_source, console, Alarms(common / "alarms", host.link)
        )
        log.info("starting", plants=len(folder.plants))
        async with console.serving(fleet.roster) if console else nullcontext():
            await fleet.run(stop or stop_signal())
        log.info("stopped")


class _Fleet:
    def __init__(
        self,
        settings: FleetSettings,
        folder: Folder,
        host: Host,
        open_source: OpenPlantSource,
        console: Console | None,
        alarms: Alarms,
    ) -> None:
        self._folder, self._host, self._open_source = folder, host, open_source
        self._alarms = alarms
        self._loop, self._news = asyncio.get_running_loop(), asyncio.Event()
        self._group = Colleague(settings.group, console, self._wake) if settings.group else None
        self._keepers: dict[str, Keeper] = {}
        self._offered: dict[str, str] = {}
        self._unowned: set[str] = set()  # at the last look
        self._logged: set[str] = set()
        self.roster = Roster(samples=self._samples)
        self._call_the_roll()

    def _wake(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._news.set)

    async def run(self, stop: asyncio.Event) -> None:
        chores = [stop.wait(), self._look(), self._scan(), self._sound_alarms()]
        member = None
        if group := self._group:
            await in_thread(lambda: group.enrol(self._folder.plants))
            chores.append(group.follow(lambda: self._folder.plants))
            member = in_thread(group.membership.run)
        tasks: list[asyncio.Task[Any]] = [asyncio.create_task(chore) for chore in chores]
        parts = [*tasks, member] if member else tasks
        ended, _ = await asyncio.wait(parts, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await self._stop_plants()
        if group and member:
            group.membership.leave()
            await asyncio.wait([member], timeout=5)
        for part in ended:
            part.result()

    async def _stop_plants(self) -> None:
        for keeper in self._keepers.values():
            keeper.leave()
        deadline = time.monotonic() + STOP_SECONDS
        while self._keepers and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
            self._reconcile({})
        for name in self._keepers:
            log.warning("not handed over; what is not in a copy will be read again", plant=name)

    async def _look(self) -> None:
        while True:
            self._news.clear()
            self._reconcile(self._wanted())
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), LOOK_SECONDS)

    async def _scan(self) -> None:
        while True:
            await asyncio.sleep(SCAN_SECONDS)
            try:
                await in_thread(self._folder.scan)
            except OSError as error:
                log.error("cannot read the plants' folder; they run on", cause=str(error))

    def _wanted(self) -> dict[str, Tenure | None]:
        if self._group is None:
            return dict.fromkeys(self._folder.plants)
        return {
            name: tenure
            for name, tenure in self._group.tenures()
            if name and name in self._folder.plants and tenure.state == "held"
        }

    def _reconcile(self, wanted: dict[str, Tenure | None]) -> None:
        files = self._folder.plants
        for name, keeper in list(self._keepers.items()):
            tenure = keeper.custody and keeper.custody.tenure
            if keeper.task.done():
                self._keepers.pop(name).task.result()
                continue
            if name not in wanted or name not in files or wanted[name] is not tenure:
                keeper.leave()
            elif self._newly_offered(name) or (
                files[name] is not keeper.file and files[name] != keeper.file
            ):
                keeper.restart(files[name])
            keeper.look()
        for name in (wanted.keys() & files.keys()) - self._keepers.keys():
            tenure = wanted[name]
            custody = Custody(self._group.place, tenure, name) if self._group and tenure else None
            self._newly_offered(name)
            self._keepers[name] = Keeper(files[name], self._host, self._open_source, custody)
            self._keepers[name].task.add_done_callback(lambda _: self._news.set())
        for plant, tenure in self._group.tenures() if self._group else ():
            tenure.released = plant not in self._keepers and tenure.state != "held"
        self._call_the_roll()

    def _newly_offered(self, plant: str) -> bool:
        offer = self._group and self._group.offer(plant)
        if not offer or offer == self._offered.get(plant):
            return False
        self._offered[plant] = offer
        return True

    def _call_the_roll(self) -> None:
        running = {name: view for name, each in self._keepers.items() if (view := each.view)}
        absent = {
            each.plant: Absent(each.plant, "failed", each.cause) for each in self._folder.broken
        }
        for name in absent.keys() | self._folder.plants.keys():
            keeper, afar = self._keepers.get(name), self._group and self._group.whereabouts(name)
            if name in running:
                absent.pop(name, None)
            elif keeper and keeper.failure:
                absent[name] = Absent(name, "failed", keeper.failure)
            elif (
                afar and not keeper and (afar.status == "elsewhere" or name in self._folder.plants)
            ):
                absent[name] = afar
            elif name in self._folder.plants:
                absent[name] = Absent(name, "starting")
        self.roster.running, self.roster.absent = running, absent

    async def _sound_alarms(self) -> None:
        while True:
            await asyncio.sleep(SCAN_SECONDS)
            down = self._down()
            if not self._host.shadow:
                up = {name: each.file.config for name, each in self._keepers.items() if each.steady}
                await self._alarms.review(down, up, {*self.roster.running, *self.roster.absent})

    def _down(self) -> dict[str, tuple[Config, str]]:
        configs = {each.plant: each.config for each in self._folder.broken if each.config}
        configs |= {name: file.config for name, file in self._folder.plants.items()}
        causes = {name: each.failure for name, each in self._keepers.items() if each.failure}
        unowned = {name for name, each in self.roster.absent.items() if each.status == "unowned"}
        lasting = unowned & self._unowned
        if lasting - self._logged:
            log.error("no worker is known to own these plants", plants=sorted(lasting)[:20])
        self._unowned, self._logged = unowned, lasting
        if self._group and (cause := self._group.why_unowned):
            causes |= dict.fromkeys(unowned, cause)
        for name, each in self.roster.absent.items():
            if each.status == "failed":
                causes[name] = each.detail
        return {name: (configs[name], cause) for name, cause in causes.items() if name in configs}

    def _samples(self) -> Iterator[Sample]:
        broken = {each.plant for each in self._folder.broken}
        for name in broken | self._folder.plants.keys():
            keeper, plant = self._keepers.get(name), {"plant": name}
            yield "settings_broken", plant, name in broken
            if keeper:
                yield "plant_failures_total", plant, keeper.failures
            if self._group:
                yield "owned", plant, keeper is not None and not keeper.leaving
            if keeper and (custody := keeper.custody):
                yield "copy_failing", plant, custody.failing
                if custody.copied_at:
                    yield "copy_age_seconds", plant, time.time() - custody.copied_at
        if self._group:
            yield "group_member", {}, self._group.member
