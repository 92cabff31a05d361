"""A group's plant while this worker owns it: its state is fetched, copied back, and handed over.

The order, which makes pruning safe from a worker that may be frozen at any point:

1. List what is in the shared folder.
2. Write a copy under a new name.
3. Have Kafka accept that name.
4. Remove what was listed, but for the copy before. No later owner's copy can be on that list, as
   Kafka still took this worker for the owner after it was made.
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
from ntlstream.daemon.group.membership import Membership, Tenure
from ntlstream.daemon.health import alarms
from ntlstream.errors import UserError
from ntlstream.notify.channel import Answer, Channel
from ntlstream.notify.dispatcher import Dispatcher
from ntlstream.records import Alert
from ntlstream.store import backup, database, requests, shared
from ntlstream.store.outbox import Notice
from ntlstream.system.durable import DRAFTS
from ntlstream.system.threads import in_thread
from ntlstream.times import SECOND

RETRY_SECONDS = 10.0

log = structlog.get_logger()


class MovedError(Exception):
    """The plant is no longer this worker's."""


@dataclass(frozen=True)
class Workplace:
    group: GroupSettings
    membership: Membership
    # Apart, so that an acknowledgement does not queue behind a thousand routine copies.
    routine: asyncio.Semaphore = field(default_factory=asyncio.Semaphore)
    urgent: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(4))
    # Apart too: a copy takes its turn before the plant's lock, and a fetch takes it after.
    fetching: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(4))


class Custody:
    def __init__(self, place: Workplace, tenure: Tenure, plant: str) -> None:
        self.tenure = tenure
        self.copied_at: float | None = None  # on the wall clock
        self.failing = False
        self.news = False  # something has happened that a replay would not bring back
        self._place, self._plant = place, plant
        self._copies = shared.Copies(place.group, plant)
        self._lock = asyncio.Lock()
        self._config: Config | None = None  # while the local state is the plant's
        self._due_at = self._retry_at = 0.0
        self._void: set[Path] = set()  # requests about a state that has since been replaced
        self._unshared: dict[tuple[str, str], Alert] = {}  # health alerts sent, by channel and id
        self._tasks: dict[bool, asyncio.Task[None]] = {}

    async def fetch(self, config: Config) -> None:
        """Makes the local state the plant's. The caller holds the state folder's lock."""
        async with self._lock:
            self._config, tenure = None, self.tenure
            offers = await in_thread(self._copies.offered)
            await self._choose_copy(config, offers)
            await self._acceptance()
            await in_thread(lambda: shared.withdraw(offers))
            if tenure.copy:
                async with self._place.fetching:
                    await in_thread(lambda: self._carry_on(config, str(tenure.copy)))
            else:
                self.news = True
            self._config, self._due_at = config, self._next_due(random.uniform(0.5, 1))

    async def _choose_copy(self, config: Config, offers: list[Path]) -> None:
        tenure, found = self.tenure, self.tenure.found
        if found and found.format > pointers.FORMAT:
            raise UserError("Its last owner was a newer ntlstream. Upgrade this worker.")
        if tenure.plant is None:
            tenure.copy = found.copy if found and found.plant == self._plant else None
        if found and found.plant != self._plant and not offers and tenure.plant is None:
            raise UserError(
                f'Kafka has plant "{found.plant}" on its partition. Do all workers have the same '
                "group.shared_dir? If it is a new one, choose a new group.name too."
            )
        if offers:
            tenure.copy = await in_thread(lambda: self._copies.adopt(config, offers[-1]))
            log.info("carrying on from a restored backup")
        newest = await in_thread(self._copies.newest) if tenure.copy is None else None
        if tenure.copy is None and newest is None:
            tenure.copy = pointers.NO_COPY
        tenure.plant = self._plant
        if newest:
            raise UserError(
                "Kafka has forgotten which copy of its state counts, as it does after a week with "
                f"no worker. To carry on from the newest: ntlstream restore {newest} --config FILE"
            )

    def _carry_on(self, config: Config, name: str) -> None:
        shared.remove(list(config.state_dir.glob(DRAFTS)))  # of a copy that a crash cut short
        copy, origin = self._copies.folder / name, backup.origin(config)
        if origin == copy.absolute() and _is_sound(config):  # it has gone on from that very copy
            self.news = True
        else:
            self._void = requests.waiting(config)
            aside = backup.restore(config, copy, borrow=True)
            if aside and origin:
                shutil.rmtree(aside)
            elif aside:
                log.warning("state that the group never had is set aside", folder=str(aside))
            log.info("state fetched", copy=name)
        self.copied_at = (copy / backup.MANIFEST).stat().st_mtime

    def copy_if_due(self) -> None:
        now = time.monotonic()
        if self._config is None or now < self._retry_at:
            return
        urgent = self.news or bool(requests.waiting(self._config) - self._void)
        if urgent or now >= self._due_at:
            earlier = self._tasks.get(urgent)
            if earlier is None or earlier.done():
                self._tasks[urgent] = asyncio.create_task(self._try_to_copy(urgent))

    async def hand_over(self) -> None:
        """Once the plant has stopped."""
        for task in self._tasks.values():
            if not self._lock.locked():
                task.cancel()
        await self._try_to_copy(urgent=True)
        config, self._config = self._config, None
        self.tenure.status = "stopped"
        if config and self.tenure.state == "ended":
            # The next owner knows nothing of these, so nobody else would ever end them.
            for (name, _), alert in self._unshared.items():
                await alarms.tell(config, name, alarms.ended(alert), None)

    async def _try_to_copy(self, urgent: bool) -> None:
        try:
            await self._copy(self._place.urgent if urgent else self._place.routine)
            self.failing = False
        except MovedError:
            pass
        except Exception as error:
            self.news = self.failing = True
            self._retry_at = time.monotonic() + RETRY_SECONDS
            log.error(
                "no copy made; a takeover would start from an older one",
                plant=self._plant,
                cause=str(error),
                exc_info=not isinstance(error, UserError | OSError),
            )

    async def _copy(self, turn: asyncio.Semaphore) -> None:
        async with AsyncExitStack() as until_accepted:
            async with turn:  # before the lock, or an urgent copy would wait for a routine turn
                await until_accepted.enter_async_context(self._lock)
                config, previous = self._config, self.tenure.copy
                if config is None or self.tenure.state == "ended":
                    return
                self.news, began = False, time.time()
                asked, sent = requests.waiting(config) - self._void, set(self._unshared)
                listed = await in_thread(self._copies.everything)
                name = await in_thread(lambda: self._copies.take(config, previous))
            self.tenure.copy = name
            await self._acceptance()
            self.copied_at, self._due_at = began, self._next_due(1)
            self._unshared = {key: each for key, each in self._unshared.items() if key not in sent}
            backup.set_origin(config, self._copies.folder / name)
            for request in asked:
                request.unlink(missing_ok=True)
            await in_thread(lambda: shared.remove([p for p in listed if p.name != previous]))

    async def _acceptance(self) -> None:
        while self.tenure.state != "ended":
            if self.tenure.accepted == self.tenure.copy:
                return
            await asyncio.sleep(0.05 if self._place.membership.confirmed else 0.5)
        raise MovedError

    def _next_due(self, share: float) -> float:
        return time.monotonic() + share * self._place.group.copy_every / SECOND

    async def may_speak(self) -> bool:
        return await self._place.membership.may_speak(self.tenure)

    def delivered(self, channel: str, notices: Sequence[Notice]) -> None:
        self.news = True
        for notice in notices:
            if notice.event == "firing" and notice.alert.kind != "anomaly":
                self._unshared[channel, notice.alert.id] = notice.alert
            elif notice.event == "resolved":
                self._unshared.pop((channel, notice.alert.id), None)


class GuardedDispatcher(Dispatcher):
    """Sends only for the plant's owner, and has each delivery copied so that it is not repeated."""

    def __init__(self, custody: Custody, config: Config, name: str, channel: Channel) -> None:
        super().__init__(config, name, channel)
        self._custody = custody

    async def _attempt(self, batch: Sequence[Notice]) -> Answer:
        if not await self._custody.may_speak():
            return Answer("retry", "another worker has the plant")
        return await super()._attempt(batch)

    async def _refresh(self) -> None:
        if await self._custody.may_speak():
            await super()._refresh()

    async def _deliver(self, batch: list[Notice]) -> bool:
        settled = self.attempts.total() - self.attempts["retry"]
        going_on = await super()._deliver(batch)
        if self.attempts.total() - self.attempts["retry"] > settled:
            self._custody.delivered(self.name, batch)
        return going_on


def _is_sound(config: Config) -> bool:
    try:
        with database.reading(config) as db:
            sound = db.execute("PRAGMA quick_check").fetchone() == ("ok",)
            return sound and (config.state_dir / backup.DATABASE).stat().st_size > 0
    except (UserError, OSError):
        return False
