"""Works through one channel's outbox in order: send first, record second.

A crash between the two repeats a notice under the same key; the other order would lose it.
"""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress

import structlog

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.notify.channel import Answer, Channel, Ownership, PeopleChannel
from ntlstream.notify.render import DIGEST_ALERTS
from ntlstream.notify.routes import Router
from ntlstream.store import alerts, outbox
from ntlstream.store.database import Database, transaction
from ntlstream.store.outbox import Notice
from ntlstream.store.spare import Spare
from ntlstream.system.backoff import Backoff
from ntlstream.system.clock import Clock
from ntlstream.system.throttle import Throttle
from ntlstream.times import SECOND

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 1.0, 30.0
LONGEST_RETRY_AFTER = 3600.0  # seconds; a peer that asks for more is tried sooner
STORE_RETRY_SECONDS = 5.0
# Nothing wakes the dispatcher for a reminder or for what a command has queued, so it also polls.
POLL_SECONDS = 1.0
IDLE_POLL_SECONDS = 15.0  # while no alert is open and no notice waits
REFRESH_SECONDS = 30.0

BACKLOG = 3  # more alerts than this, waiting together, become a digest
BACKLOG_SECONDS = 20.0  # the longest that they gather while the daemon catches up
# Ten alarms in ten minutes is ISA-18.2's flood. It gets a digest every two minutes.
FLOOD, FLOOD_SECONDS, FLOOD_GAP_SECONDS = 10, 600.0, 120.0


class Dispatcher:
    """Each channel has its own, so that one channel's trouble delays no other."""

    def __init__(
        self,
        config: Config,
        name: str,
        channel: Channel,
        clock: Clock,
        ownership: Ownership | None = None,
        stretch: float = 1,
        store: Spare | None = None,
    ) -> None:
        """It polls `stretch` times less often."""
        self.name = name
        self.attempts: Counter[str] = Counter()  # by outcome
        self.catching_up = False
        self.failure: str | None = None  # why it cannot use the store, if it cannot
        self._config, self._channel, self._clock = config, channel, clock
        self._ownership, self._stretch, self._store = ownership, stretch, store or Spare(config)
        self._router = Router(config, name, channel, clock.now())
        self._woken = asyncio.Event()
        self._closing = asyncio.Event()
        self._retries = Backoff(FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS, clock)
        self._refreshes = Throttle(REFRESH_SECONDS, clock)
        self._idle = False
        self._opened_at: deque[float] = deque(maxlen=FLOOD)  # when the last new alerts were sent
        self._log = structlog.get_logger().bind(channel=name)

    def wake(self) -> None:
        """The outbox has grown."""
        self._woken.set()

    def close(self) -> None:
        """Makes `run` return once the outbox is empty or the channel asks it to wait."""
        self._closing.set()
        self._woken.set()

    async def run(self) -> None:
        try:
            while await self._step():
                pass
        finally:
            await self._channel.close()

    async def _step(self) -> bool:
        """Sends one message, or waits for one. False once the dispatcher has finished."""
        self._woken.clear()
        closing = self._closing.is_set()
        try:
            refreshes = self._channel.needs_refreshing and not closing
            if refreshes and self._refreshes.allow() and await self._may_send():
                await self._refresh()
            due = await asyncio.to_thread(self._due)
        except (UserError, OSError) as error:
            self.failure = str(error)
            self._log.error("cannot work through the outbox for now", cause=str(error))
            return await self._pause(STORE_RETRY_SECONDS)
        self.failure = None
        if batch := self._batch(due, closing):
            return await self._deliver(batch)
        if not closing:
            seconds = IDLE_POLL_SECONDS if self._idle else POLL_SECONDS
            await self._clock.wait(self._woken, seconds * self._stretch)
        return not closing

    def _due(self) -> list[Notice]:
        with self._store.reading() as db:
            self._idle = not outbox.waiting(db).get(self.name) and not alerts.firing(db)
            if self._idle:
                return []
            now = self._clock.now()
            triage = self._router.triage(db, now)
            if not triage.skipped and not any(self._router.follow_ups(db, now)):
                return triage.due
        with self._store.writing() as db, transaction(db):
            now = self._clock.now()
            for notice, outcome in triage.skipped:
                outbox.record_outcome(db, self.name, [notice], outcome, now)
            # Looked up again under the write lock, or one could be queued after its alert's ending.
            for notice in list(self._router.follow_ups(db, now)):
                outbox.add(db, self.name, notice)
            return self._router.triage(db, now).due

    def _batch(self, due: list[Notice], closing: bool) -> list[Notice]:
        """What to send now: nothing, the oldest notice, or all of them as a digest."""
        if not due or not isinstance(self._channel, PeopleChannel):
            return due
        ages = [self._clock.monotonic() - at for at in self._opened_at]
        flood = len(ages) == FLOOD and ages[0] < FLOOD_SECONDS
        waited = (self._clock.now() - due[0].queued_at) / SECOND
        gathering = self.catching_up and 0 <= waited < BACKLOG_SECONDS
        count = len({notice.alert.id for notice in due})
        held = gathering or (flood and ages[-1] < FLOOD_GAP_SECONDS)
        if held and not closing and count < DIGEST_ALERTS:
            return []
        return due if count > (1 if flood else BACKLOG) else due[:1]

    async def _deliver(self, batch: list[Notice]) -> bool:
        answer, _ = await asyncio.gather(self._attempt(batch), self._keep_matches(batch))
        keys = " ".join(notice.key for notice in batch)
        log = self._log.bind(delivery_key=keys, state=batch[-1].alert.state)
        if answer.outcome == "retry":
            wait = self._retries.failed(at_least=min(answer.retry_after, LONGEST_RETRY_AFTER))
            log.warning("alert not delivered yet", cause=answer.cause, retry_in=f"{wait:.0f}s")
            with suppress(UserError):
                await self._write(lambda db: self._record_trouble(db, answer))
            return await self._pause(wait)
        self._retries.reset()
        outcome = answer.outcome
        if outcome == "accepted":
            log.info("alert delivered")
            if any(notice.event == "firing" or notice.pages_again for notice in batch):
                self._opened_at.append(self._clock.monotonic())
        else:
            log.error("alert refused by the channel; check its settings", cause=answer.cause)

        # If a refusal of the ending of `channel_failing` counted as a failure, it would open the
        # alert again, without end.
        own_ending = all((n.alert.kind, n.event) == ("channel_failing", "resolved") for n in batch)

        def record(db: Database) -> None:
            outbox.record_outcome(db, self.name, batch, outcome, self._clock.now())
            if outcome == "accepted" or not own_ending:
                self._record_trouble(db, answer)

        recorded = await self._keep_writing(record)
        if self._ownership:
            self._ownership.delivered(self.name, batch)
        return recorded

    async def _keep_matches(self, batch: Sequence[Notice]) -> None:
        """Runs beside the attempt, so that a slow or full disk delays no notice."""
        if any(notice.alert.evidence for notice in batch):
            with suppress(UserError, OSError):
                await self._write(lambda db: outbox.keep_matches(db, self.name, batch))

    async def _keep_writing(self, change: Callable[[Database], None]) -> bool:
        """Waits out a full disk, as giving up would send the notice again. False if closed."""
        while True:
            try:
                await self._write(change)
            except UserError as error:
                self.failure = str(error)
                self._log.error("delivery not recorded yet", cause=str(error))
                if not await self._pause(STORE_RETRY_SECONDS):
                    return False
            else:
                self.failure = None
                return True

    async def _may_send(self) -> bool:
        return self._ownership is None or await self._ownership.may_send()

    async def _attempt(self, batch: Sequence[Notice]) -> Answer:
        if not await self._may_send():
            return Answer("retry", "another worker has the plant")
        try:
            if len(batch) > 1 and isinstance(self._channel, PeopleChannel):
                answer = await self._channel.send_digest(batch)
            else:
                answer = await self._channel.send(batch[0])
        except Exception as error:  # a bug in a channel's library must not stop the plant
            answer = Answer.of_exception(error)
        self.attempts[answer.outcome] += 1
        return answer

    async def _refresh(self) -> None:
        def open_alerts() -> list[Notice]:
            with self._store.reading() as db:
                return self._router.open_alerts(db)

        answer = await self._channel.refresh(await asyncio.to_thread(open_alerts))
        if answer is not None:
            if answer.outcome != "accepted":
                self._log.warning("open alerts not refreshed", cause=answer.cause)
            await self._write(lambda db: self._record_trouble(db, answer))

    def _record_trouble(self, db: Database, answer: Answer) -> None:
        if answer.outcome == "accepted":
            outbox.end_trouble(db, self.name)
        else:
            outbox.note_trouble(db, self.name, answer.cause, answer.outcome == "rejected")

    async def _write(self, change: Callable[[Database], None]) -> None:
        def write() -> None:
            with self._store.writing() as db, transaction(db):
                change(db)

        await asyncio.to_thread(write)

    async def _pause(self, seconds: float) -> bool:
        """False if the dispatcher is closed meanwhile."""
        return not await self._clock.wait(self._closing, seconds)
