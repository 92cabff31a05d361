"""Fetches the state of a plant that this worker owns, and keeps copying it to the shared folder.

A copy is made in this order, so that deleting old ones is safe even if this worker freezes:

1. List what is in the shared folder.
2. Write a copy under a new name.
3. Have Kafka accept that name.
4. Remove what was listed, except the previous copy. No later owner's copy can be on that list,
   since Kafka still took this worker for the owner after the list was made.
"""

import asyncio
import random
import shutil
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

import structlog

from ntlstream.config.fleet import GroupSettings
from ntlstream.config.schema import Config
from ntlstream.daemon.group import pointers
from ntlstream.daemon.group.membership import Lease, Membership
from ntlstream.daemon.health.findings import Finding, Findings
from ntlstream.errors import UserError
from ntlstream.notify.bypass import Bypass
from ntlstream.records import Alert
from ntlstream.store import backup, copy_requests, database, shared
from ntlstream.store.alerts import ended
from ntlstream.store.outbox import Notice
from ntlstream.system.backoff import Backoff
from ntlstream.system.clock import SYSTEM_CLOCK, now
from ntlstream.system.durable import DRAFTS
from ntlstream.system.threads import in_thread
from ntlstream.times import SECOND

RETRY_SECONDS = 10.0
FAILING_SECONDS = 30.0  # a few tries, before the channels are told
OVERDUE_SECONDS = 900.0  # routine copies queue behind one another, so this is generous

log = structlog.get_logger()


class MovedError(Exception):
    """The plant is no longer this worker's."""


@dataclass(frozen=True)
class GroupContext:
    """What the replicators of one worker share."""

    group: GroupSettings
    membership: Membership
    # Separate limits, so that an acknowledgement does not queue behind a thousand routine copies.
    routine: asyncio.Semaphore = field(default_factory=asyncio.Semaphore)
    urgent: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(4))
    # A copy takes its slot before the plant's lock and a fetch after, so sharing would deadlock.
    fetching: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(4))


class Replicator:
    """It is also the plant's `Ownership`, and has each delivery copied so that none is repeated."""

    def __init__(self, context: GroupContext, lease: Lease, plant: str) -> None:
        self.lease = lease
        self.copied_at: float | None = None  # on the wall clock
        self._failure: tuple[float, str] | None = None  # since when copies fail, and why
        self._has_copied = False
        self.copy_soon = False  # something has changed that reading Kafka again would not restore
        self._context, self._plant = context, plant
        self._copies = shared.Copies(context.group, plant)
        self._lock = asyncio.Lock()
        self._config: Config | None = None  # set while the local state is the current one
        self._due_at, self._retries = 0.0, Backoff(RETRY_SECONDS)
        self._stale_requests: set[Path] = set()  # about a state that has since been replaced
        # Health alerts that were sent but are in no copy yet, by channel and id.
        self._unshared: dict[tuple[str, str], Alert] = {}
        self._tasks: dict[bool, asyncio.Task[None]] = {}

    @property
    def failing(self) -> bool:
        return self._failure is not None

    def findings(self) -> Findings:
        """A folder that hangs raises no error, so a copy that is long overdue counts too."""
        at, cause = time.monotonic(), None
        if self._failure and at - self._failure[0] >= FAILING_SECONDS:
            cause = self._failure[1]
        elif self._config and at - self._due_at >= OVERDUE_SECONDS:
            cause = "none has finished for a long time"
        if cause:
            summary = (
                "Its state is not being copied to the shared folder, so a takeover would start "
                f"from an older copy. Check the folder's mount and space. The cause: {cause}"
            )
            return {"copy_failing": Finding(summary)}
        return {"copy_failing": None} if self._has_copied and not self._failure else {}

    async def fetch(self, config: Config) -> None:
        """Brings the local state up to date. The caller holds the state folder's lock."""
        async with self._lock:
            self._config, lease = None, self.lease
            offers = await in_thread(self._copies.offered)
            await self._choose_copy(config, offers)
            await self._until_accepted()
            await in_thread(lambda: shared.withdraw(offers))
            if lease.copy:
                async with self._context.fetching:
                    await in_thread(lambda: self._restore_copy(config, str(lease.copy)))
            else:
                self.copy_soon = True
            self._config, self._due_at = config, self._next_due(random.uniform(0.5, 1))

    async def _choose_copy(self, config: Config, offers: list[Path]) -> None:
        lease, found = self.lease, self.lease.found
        if found and found.format > pointers.FORMAT:
            raise UserError("Its last owner was a newer ntlstream. Upgrade this worker.")
        if lease.plant is None:
            lease.copy = found.copy if found and found.plant == self._plant else None
        if found and found.plant != self._plant and not offers and lease.plant is None:
            raise UserError(
                f'Kafka has plant "{found.plant}" on its partition. Do all workers have the same '
                "group.shared_dir? If it is a new one, choose a new group.name too."
            )
        if offers:
            lease.copy = await in_thread(lambda: self._copies.adopt(config, offers[-1]))
            log.info("carrying on from a restored backup")
        newest = await in_thread(self._copies.newest) if lease.copy is None else None
        if lease.copy is None and newest is None:
            lease.copy = pointers.NO_COPY
        lease.plant = self._plant
        if newest:
            raise UserError(
                "Kafka has forgotten which copy of its state counts, as it does after a week with "
                f"no worker. To carry on from the newest: ntlstream restore {newest} --config FILE"
            )

    def _restore_copy(self, config: Config, name: str) -> None:
        shared.remove(list(config.state_dir.glob(DRAFTS)))  # of a copy that a crash cut short
        copy, origin = self._copies.folder / name, backup.origin(config)
        if origin == copy.absolute() and _is_sound(config):  # local state is that copy or later
            self.copy_soon = True
        else:
            self._stale_requests = copy_requests.waiting(config)
            aside = backup.restore(config, copy, link_archive=True)
            if aside and origin:
                shutil.rmtree(aside)
            elif aside:
                log.warning("state that the group never had is set aside", folder=str(aside))
            log.info("state fetched", copy=name)
        self.copied_at = (copy / backup.MANIFEST).stat().st_mtime

    def copy_if_due(self) -> None:
        if self._config is None or not self._retries.ready:
            return
        urgent = self.copy_soon or bool(copy_requests.waiting(self._config) - self._stale_requests)
        if urgent or time.monotonic() >= self._due_at:
            earlier = self._tasks.get(urgent)
            if earlier is None or earlier.done():
                self._tasks[urgent] = asyncio.create_task(self._try_to_copy(urgent))

    async def hand_over(self) -> None:
        """Makes the last copy, once the plant has stopped."""
        for task in self._tasks.values():
            if not self._lock.locked():
                task.cancel()
        await self._try_to_copy(urgent=True)
        config, self._config = self._config, None
        self.lease.status = "stopped"
        if config and self.lease.state == "ended":
            # The next owner knows nothing of these, so nobody else would ever end them.
            for (name, _), alert in self._unshared.items():
                await Bypass(None, SYSTEM_CLOCK).send(config, ended(alert, now()), [name])

    async def _try_to_copy(self, urgent: bool) -> None:
        try:
            await self._copy(self._context.urgent if urgent else self._context.routine)
        except MovedError:
            pass
        except Exception as error:
            since = self._failure[0] if self._failure else time.monotonic()
            self.copy_soon, self._failure = True, (since, str(error))
            self._retries.failed()
            log.error(
                "no copy made; a takeover would start from an older one",
                plant=self._plant,
                cause=str(error),
                exc_info=not isinstance(error, UserError | OSError),
            )

    async def _copy(self, slots: asyncio.Semaphore) -> None:
        async with AsyncExitStack() as until_accepted:
            async with slots:  # before the lock, or an urgent copy would wait for a routine slot
                await until_accepted.enter_async_context(self._lock)
                config, previous = self._config, self.lease.copy
                if config is None or self.lease.state == "ended":
                    return
                self.copy_soon, began = False, time.time()
                asked, sent = (
                    copy_requests.waiting(config) - self._stale_requests,
                    set(self._unshared),
                )
                listed = await in_thread(self._copies.everything)
                name = await in_thread(lambda: self._copies.take(config, previous))
            self.lease.copy = name
            await self._until_accepted()
            self.copied_at, self._due_at = began, self._next_due(1)
            self._failure, self._has_copied = None, True
            self._unshared = {key: each for key, each in self._unshared.items() if key not in sent}
            backup.set_origin(config, self._copies.folder / name)
            for request in asked:
                request.unlink(missing_ok=True)
            await in_thread(lambda: shared.remove([p for p in listed if p.name != previous]))

    async def _until_accepted(self) -> None:
        while self.lease.state != "ended":
            if self.lease.accepted == self.lease.copy:
                return
            await asyncio.sleep(0.05 if self._context.membership.confirmed else 0.5)
        raise MovedError

    def _next_due(self, share: float) -> float:
        return time.monotonic() + share * self._context.group.copy_every / SECOND

    async def may_send(self) -> bool:
        return await self._context.membership.may_send(self.lease)

    def delivered(self, channel: str, notices: Sequence[Notice]) -> None:
        self.copy_soon = True
        for notice in notices:
            if notice.event == "firing" and notice.alert.is_health:
                self._unshared[channel, notice.alert.id] = notice.alert
            elif notice.event == "resolved":
                self._unshared.pop((channel, notice.alert.id), None)


def _is_sound(config: Config) -> bool:
    try:
        with database.reading(config) as db:
            sound = db.execute("PRAGMA quick_check").fetchone() == ("ok",)
            return sound and (config.state_dir / backup.DATABASE).stat().st_size > 0
    except (UserError, OSError):
        return False
