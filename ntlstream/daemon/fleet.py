"""Keeps one supervisor for each plant that this process should run, and reports on them all."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import structlog

from ntlstream.config.fleet import GroupSettings
from ntlstream.config.schema import Config
from ntlstream.console.roster import Absent, Roster, Sample
from ntlstream.console.server import Console
from ntlstream.daemon.folder import Folder, SingleFile
from ntlstream.daemon.group.member import GroupMember
from ntlstream.daemon.group.membership import Lease
from ntlstream.daemon.group.replicator import Replicator
from ntlstream.daemon.health.down_alerts import DownAlerts
from ntlstream.daemon.plant.runtime import Runtime
from ntlstream.daemon.plant.supervisor import OpenPlantSource, Supervisor
from ntlstream.system.threads import in_thread
from ntlstream.times import SECOND

POLL_SECONDS = 1.0
REST_SECONDS = 0.000_5  # for each plant, or each of a thousand starts would go through them all
SCAN_SECONDS = 5.0
STOP_SECONDS = 45.0

log = structlog.get_logger()


class Fleet:
    def __init__(
        self,
        files: Folder | SingleFile,
        runtime: Runtime,
        open_source: OpenPlantSource,
        down_alerts: DownAlerts,
        group: GroupSettings | None,
        console: Console | None,
    ) -> None:
        self._files, self._runtime, self._clock = files, runtime, runtime.clock
        self._open_source, self._down_alerts = open_source, down_alerts
        self._loop, self._changed = asyncio.get_running_loop(), asyncio.Event()
        self._group = GroupMember(group, console, self._wake) if group else None
        self._supervisors: dict[str, Supervisor] = {}
        self._offered: dict[str, str] = {}  # by plant, the last restored backup that was seen
        self._unowned: set[str] = set()  # at the last review
        self._logged_unowned: set[str] = set()
        self._finished = False
        self.roster = Roster() if runtime.single_plant else Roster(samples=self._samples)
        # When the console may answer. For a single plant it waits, and never says "starting".
        self.presentable = asyncio.Event()
        self._update_roster()

    async def run(self, stop: asyncio.Event) -> None:
        """Returns once `stop` is set, or a single plant has ended. Raises that plant's error."""
        jobs = [stop.wait(), self._keep_reconciling()]
        if isinstance(self._files, Folder):
            jobs += [self._keep_scanning(self._files), self._keep_reviewing_down_plants()]
        membership = None
        if group := self._group:
            await in_thread(lambda: group.enrol(self._files.plants))
            jobs.append(group.follow(lambda: self._files.plants))
            membership = in_thread(group.membership.run)
        tasks: list[asyncio.Task[Any]] = [asyncio.create_task(job) for job in jobs]
        parts = [*tasks, membership] if membership else tasks
        ended, _ = await asyncio.wait(parts, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await self._stop_plants()
        if group and membership:
            group.membership.leave()
            await asyncio.wait([membership], timeout=5)
        for part in ended:
            part.result()

    def _wake(self) -> None:
        """May be called from any thread."""
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._changed.set)

    async def _stop_plants(self) -> None:
        for supervisor in self._supervisors.values():
            supervisor.stop()
        deadline = self._loop.time() + STOP_SECONDS
        while self._supervisors and self._loop.time() < deadline:
            await asyncio.sleep(0.05)
            self._reconcile({})
        for name in self._supervisors:
            log.warning("not handed over; what is not in a copy will be read again", plant=name)

    async def _keep_reconciling(self) -> None:
        while True:
            self._changed.clear()
            self._reconcile(self._wanted())
            if self._finished:
                return
            await self._clock.sleep(REST_SECONDS * len(self._supervisors))
            await self._clock.wait(self._changed, POLL_SECONDS)

    async def _keep_scanning(self, folder: Folder) -> None:
        while True:
            await self._clock.sleep(SCAN_SECONDS)
            try:
                await in_thread(folder.scan)
            except OSError as error:
                log.error("cannot read the plants' folder; they run on", cause=str(error))

    def _wanted(self) -> dict[str, Lease | None]:
        """The plants that should run here, each with its lease if there is a group."""
        if self._group is None:
            return dict.fromkeys(self._files.plants)
        return {
            name: lease
            for name, lease in self._group.leases()
            if name and name in self._files.plants and lease.state == "held"
        }

    def _reconcile(self, wanted: dict[str, Lease | None]) -> None:
        """Stops, restarts and starts supervisors until they match `wanted` and the files."""
        files = self._files.plants
        for name, supervisor in list(self._supervisors.items()):
            lease = supervisor.replicator and supervisor.replicator.lease
            if supervisor.task.done():
                self._finished = self._runtime.single_plant
                self._supervisors.pop(name).task.result()
                continue
            if name not in wanted or name not in files or wanted[name] is not lease:
                supervisor.stop()
            elif self._newly_offered(name) or (
                files[name] is not supervisor.file and files[name] != supervisor.file
            ):
                supervisor.restart(files[name])
            supervisor.poll()
        if self._finished:
            return
        for name in (wanted.keys() & files.keys()) - self._supervisors.keys():
            group, lease = self._group, wanted[name]
            replicator = Replicator(group.context, lease, name) if group and lease else None
            self._newly_offered(name)  # its first start takes up the offer, with no restart
            self._supervisors[name] = Supervisor(
                files[name], self._runtime, self._open_source, replicator, self._changed.set
            )
        for plant, lease in self._group.leases() if self._group else ():
            lease.released = plant not in self._supervisors and lease.state != "held"
        self._update_roster()

    def _newly_offered(self, plant: str) -> bool:
        """Whether a backup has been restored for the plant since the last call."""
        offer = self._group and self._group.offer(plant)
        if not offer or offer == self._offered.get(plant):
            return False
        self._offered[plant] = offer
        return True

    def _update_roster(self) -> None:
        files, supervisors = self._files.plants, self._supervisors
        running = {name: handle for name, each in supervisors.items() if (handle := each.handle)}
        absent = {
            each.plant: Absent(each.plant, "failed", each.cause) for each in self._files.broken
        }
        for name in absent.keys() | files.keys():
            supervisor, located = supervisors.get(name), self._group and self._group.locate(name)
            if name in running:
                absent.pop(name, None)
            elif supervisor and supervisor.failure:
                absent[name] = Absent(name, "failed", supervisor.failure)
            elif located and not supervisor and (located.status == "elsewhere" or name in files):
                absent[name] = located
            elif name in files:
                absent[name] = Absent(name, "starting")
        self.roster.running, self.roster.absent = running, absent
        if running or not self._runtime.single_plant:
            self.presentable.set()

    async def _keep_reviewing_down_plants(self) -> None:
        while True:
            await self._clock.sleep(SCAN_SECONDS)
            down = self._down()
            if not self._runtime.shadow:
                up = {
                    name: each.file.config
                    for name, each in self._supervisors.items()
                    if each.steady
                }
                await self._down_alerts.review(
                    down, up, {*self.roster.running, *self.roster.absent}
                )

    def _down(self) -> dict[str, tuple[Config, str]]:
        """The plants that should be running and are not, with their settings and the cause."""
        configs = {each.plant: each.config for each in self._files.broken if each.config}
        configs |= {name: file.config for name, file in self._files.plants.items()}
        causes = {name: each.failure for name, each in self._supervisors.items() if each.failure}
        unowned = {name for name, each in self.roster.absent.items() if each.status == "unowned"}
        lasting = unowned & self._unowned
        if lasting - self._logged_unowned:
            log.error("no worker is known to own these plants", plants=sorted(lasting)[:20])
        self._unowned, self._logged_unowned = unowned, lasting
        if self._group and (cause := self._group.why_unowned):
            causes |= dict.fromkeys(unowned, cause)
        for name, each in self.roster.absent.items():
            if each.status == "failed":
                causes[name] = each.detail
        return {name: (configs[name], cause) for name, cause in causes.items() if name in configs}

    def _samples(self) -> Iterator[Sample]:
        broken = {each.plant for each in self._files.broken}
        for name in broken | self._files.plants.keys():
            supervisor, plant = self._supervisors.get(name), {"plant": name}
            yield "settings_broken", plant, name in broken
            if supervisor:
                yield "plant_failures_total", plant, supervisor.failures
            if self._group:
                yield "owned", plant, supervisor is not None and not supervisor.stopping
            if supervisor and (replicator := supervisor.replicator):
                yield "copy_failing", plant, replicator.failing
                if replicator.copied_at:
                    yield (
                        "copy_age_seconds",
                        plant,
                        self._clock.now() / SECOND - replicator.copied_at,
                    )
        if self._group:
            yield "group_member", {}, self._group.is_member
