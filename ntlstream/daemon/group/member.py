"""This worker as a member of its group: which plants it owns, and who has the others."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator, Mapping

import structlog

from ntlstream.config.fleet import GroupSettings, folder_name
from ntlstream.console.roster import Absent
from ntlstream.console.server import Console
from ntlstream.daemon.folder import PlantFile
from ntlstream.daemon.group import pointers
from ntlstream.daemon.group.membership import Lease, Membership
from ntlstream.daemon.group.replicator import GroupContext
from ntlstream.errors import UserError
from ntlstream.store import shared
from ntlstream.system.threads import in_thread
from ntlstream.system.throttle import Throttle
from ntlstream.times import SECOND

READ_SECONDS = 2.0
REMIND_SECONDS = 60.0

log = structlog.get_logger()


class GroupMember:
    def __init__(
        self, group: GroupSettings, console: Console | None, changed: Callable[[], None]
    ) -> None:
        self._group, self._changed = group, changed
        self._token = console.token if console else ""
        address = (console and (group.address or console.own_url)) or ""
        self.membership = Membership(group, address, pointers.sign(address, self._token), changed)
        self.context = GroupContext(group, self.membership)
        self._partitions = shared.Partitions(group)
        self._reader = pointers.PointerReader(group)
        self._pointers: dict[str, pointers.Pointer] = {}
        self._read_at = -math.inf
        self._complaints = Throttle(REMIND_SECONDS)
        self._offers: dict[str, str] = {}
        self._renewed_at: dict[str, float] = {}  # on our clock, as the owner's may be wrong
        self._all_cut_off: str | None = None
        self._kept_out: set[str] = set()

    @property
    def knows_owners(self) -> bool:
        return time.monotonic() - self._read_at < 2 * READ_SECONDS

    @property
    def is_member(self) -> bool:
        return self.membership.confirmed or (self.membership.spare and self.knows_owners)

    @property
    def why_unowned(self) -> str | None:
        """None if this worker is cut off from Kafka, and the others may well be watching."""
        if self.knows_owners:
            return "No worker owns it. Check the workers' logs."
        return self._all_cut_off

    def leases(self) -> Iterator[tuple[str | None, Lease]]:
        plants = self._partitions.plants
        for number, lease in self.membership.leases.items():
            yield plants[number] if number < len(plants) else None, lease

    def offer(self, plant: str) -> str | None:
        """The restored backup that waits in the shared folder for the plant's owner, if any."""
        return self._offers.get(folder_name(plant)) if self._offers else None

    def locate(self, plant: str) -> Absent:
        pointer = self._pointers.get(plant)
        if pointer is None or not (pointer.owned(self._group) or self._is_renewed(pointer)):
            return Absent(plant, "unowned")
        trusted = pointer.signature == pointers.sign(pointer.address, self._token)
        return Absent(plant, "elsewhere", pointer.worker, pointer.address if trusted else None)

    def _is_renewed(self, pointer: pointers.Pointer) -> bool:
        age = time.monotonic() - self._renewed_at.get(pointer.plant, -math.inf)
        return pointer.status != "stopped" and age < self._group.timeout / SECOND

    def enrol(self, plants: Mapping[str, PlantFile]) -> None:
        """Gives each new plant a partition.

        Any local state is offered in the shared folder first, as another worker may get the plant.
        """
        self._partitions.refresh()
        for name, file in plants.items():
            if name in self._partitions.numbers:
                continue
            copies = shared.Copies(self._group, name)
            try:
                if not copies.offered():  # a backup that someone restored takes precedence
                    copies.offer_own(file.config)
            except (UserError, OSError) as error:
                if name not in self._kept_out:
                    log.error("its state cannot join the group", plant=name, cause=str(error))
                self._kept_out.add(name)
            else:
                self._partitions.claim(name)

    async def follow(self, plants: Callable[[], Mapping[str, PlantFile]]) -> None:
        while True:
            try:
                await in_thread(lambda: self._read_pointers(plants()))
            except (UserError, OSError) as error:
                if self._complaints.allow():
                    log.error("cannot see who owns what; trying again", cause=str(error))
            self._changed()
            await asyncio.sleep(min(READ_SECONDS, self._group.timeout / SECOND / 6))

    def _read_pointers(self, plants: Mapping[str, PlantFile]) -> None:
        began = time.monotonic()
        try:
            found = self._reader.read(len(self._partitions.plants))
        except UserError as error:
            # If any worker has ever reached Kafka, the plants have owners that report an outage.
            alone = self._read_at == -math.inf and not shared.is_kafka_reached(self._group)
            self._all_cut_off = f"No worker can take it up. {error}" if alone else None
            raise
        for plant, pointer in found.items():
            if pointer.at != self._pointers.get(plant, pointer).at:
                self._renewed_at[plant] = began
        self._pointers, self._read_at, self._all_cut_off = found, began, None
        shared.note_kafka_reached(self._group)
        self.enrol(plants)
        self._offers = shared.offers(self._group)
