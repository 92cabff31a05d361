"""Works through one channel's outbox in order: send first, record second.

A crash between the two repeats a notice under the same key; the other order would lose it.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress

import structlog

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.notify.channel import Answer, Channel, PeopleChannel
from ntlstream.notify.render import DIGEST_ALERTS
from ntlstream.notify.routes import Router, rules_for
from ntlstream.records import Alert
from ntlstream.store import alerts, outbox
from ntlstream.store.database import Database, reading, transaction, writing
from ntlstream.store.outbox import Notice
from ntlstream.system.clock import now
from ntlstream.times import SECOND

FIRST_DELAY = 1.0  # seconds, doubling
LONGEST_DELAY = 30.0
LONGEST_RETRY_AFTER = 3600.0
LOOK_SECONDS = 1.0  # for what falls due by the clock, or by another process's hand
IDLE_LOOKS = 15  # times as long, while no alert is open and no notice waits
REFRESH_SECONDS = 30.0

BACKLOG = 3  # more alerts than this, waiting together, become a digest
BACKLOG_SECONDS = 20.0  # the longest that they gather while the daemon catches up
# Ten alarms in ten minutes is ISA-18.2's flood. It gets a digest every two minutes.
FLOOD, FLOOD_SECONDS, FLOOD_GAP_SECONDS = 10, 600.0, 120.0


class Dispatcher:
    """Each channel has its own, so that one channel's trouble delays no other."""

    def __init__(self, config: Config, name: str, channel: Channel) -> None:
        self.name = name
        self.attempts: Counter[str] = Counter()  # by outcome
        self.catching_up = False
        self.slowness = 1.0  # in a large fleet it looks less often
        self.failure: str | None = None  # why the store keeps it from its work
        self._config = config
        self._channel = channel
        self._router = Router(config, name, channel, now())
        self._news = asyncio.Event()
        self._closing = asyncio.Event()
        self._delay = FIRST_DELAY
        self._refresh_at = 0.0
        self._idle = False
        self._opened_at: deque[float] = deque(maxlen=FLOOD)  # when it was told of new alerts
        self._log = structlog.get_logger().bind(channel=name)

    def wake(self) -> None:
        """The outbox has grown."""
        self._news.set()

    def close(self) -> None:
        """Makes `run` return once the outbox is empty or the channel asks it to wait."""
        self._closing.set()
        self._news.set()

    async def run(self) -> None:
        try:
            while await self._turn():
                pass
        finally:
            await self._channel.close()

    async def send_unrecorded(self, alert: Alert) -> bool:
        """One attempt that needs no store, for the news that it fails. False asks for another."""
        if all(rule.after for rule in rules_for(self._config, alert, self.name)):
            return True
        return (await self._attempt([Notice.of(alert)])).outcome != "retry"

    async def _turn(self) -> bool:
        self._news.clear()
        closing = self._closing.is_set()
        try:
            if not closing and time.monotonic() >= self._refresh_at:
                await self._refresh()
            due = await asyncio.to_thread(self._due)
        except (UserError, OSError) as error:
            self.failure = str(error)
            self._log.error("cannot work through the outbox for now", cause=str(error))
            return await self._pause(5 * FIRST_DELAY)
        self.failure = None
        if batch := self._batch(due, closing):
            return await self._deliver(batch)
        if not closing:
            with suppress(TimeoutError):
                async with asyncio.timeout(
                    LOOK_SECONDS * (IDLE_LOOKS if self._idle else self.slowness)
                ):
                    await self._news.wait()
        return not closing

    def _due(self) -> list[Notice]:
        with reading(self._config) as db:
            self._idle = not outbox.waiting(db).get(self.name) and not alerts.firing(db)
            if self._idle:
                return []
            triage = self._router.triage(db, now())
            if not triage.passed_over and not any(self._router.follow_ups(db, now())):
                return triage.due
        with writing(self._config) as db, transaction(db):
            for notice, outcome in triage.passed_over:
                outbox.settle(db, self.name, [notice], outcome)
            # Found again under the lock, or one could be queued behind its alert's ending.
            for notice in list(self._router.follow_ups(db, now())):
                outbox.add(db, self.name, notice)
            return self._router.triage(db, now()).due

    def _batch(self, due: list[Notice], closing: bool) -> list[Notice]:
        """What to send now: nothing, the oldest notice, or all of them as a digest."""
        if not due or not isinstance(self._channel, PeopleChannel):
            return due
        ages = [time.monotonic() - at for at in self._opened_at]
        flood = len(ages) == FLOOD and ages[0] < FLOOD_SECONDS
        gathering = self.catching_up and 0 <= now() - due[0].queued_at < BACKLOG_SECONDS * SECOND
        count = len({notice.alert.id for notice in due})
        held = gathering or (flood and ages[-1] < FLOOD_GAP_SECONDS)
        if held and not closing and count < DIGEST_ALERTS:
            return []
        return due if count > (1 if flood else BACKLOG) else due[:1]

    async def _deliver(self, batch: list[Notice]) -> bool:
        answer = await self._attempt(batch)
        keys = " ".join(notice.key for notice in batch)
        log = self._log.bind(delivery_key=keys, state=batch[-1].alert.state)
        if answer.outcome == "retry":
            wait = max(self._delay, min(answer.retry_after, LONGEST_RETRY_AFTER))
            self._delay = min(2 * self._delay, LONGEST_DELAY)
            log.warning("alert not delivered yet", cause=answer.cause, retry_in=f"{wait:.0f}s")
            with suppress(UserError):
                await self._write(lambda db: self._note(db, answer))
            return await self._pause(wait)
        self._delay, outcome = FIRST_DELAY, answer.outcome
        if outcome == "accepted":
            log.info("alert delivered")
            if any(notice.event == "firing" for notice in batch):
                self._opened_at.append(time.monotonic())
        else:
            log.error("alert refused by the channel; check its settings", cause=answer.cause)

        # A peer that refuses every ending must not raise and end `channel_failing` over and over.
        own_ending = all((n.alert.kind, n.event) == ("channel_failing", "resolved") for n in batch)

        def record(db: Database) -> None:
            outbox.settle(db, self.name, batch, outcome)
            if outcome == "accepted" or not own_ending:
                self._note(db, answer)

        while True:  # on a full disk too, rather than page again and again
            try:
                await self._write(record)
            except UserError as error:
                self.failure = str(error)
                self._log.error("delivery not recorded yet", cause=str(error))
                if not await self._pause(5 * FIRST_DELAY):
                    return False
            else:
                self.failure = None
                return True

    async def _attempt(self, batch: Sequence[Notice]) -> Answer:
        try:
            if len(batch) > 1 and isinstance(self._channel, PeopleChannel):
                answer = await self._channel.send_digest(batch)
            else:
                answer = await self._channel.send(batch[0])
        except Exception as error:  # a library's surprise must not stop the plant being watched
            answer = Answer("retry", type(error).__name__)  # its text may hold the address
        self.attempts[answer.outcome] += 1
        return answer

    async def _refresh(self) -> None:
        self._refresh_at = time.monotonic() + REFRESH_SECONDS

        def standing() -> list[Notice]:
            with reading(self._config) as db:
                return self._router.standing(db)

        answer = await self._channel.refresh(await asyncio.to_thread(standing))
        if answer is not None:
            if answer.outcome != "accepted":
                self._log.warning("open alerts not refreshed", cause=answer.cause)
            await self._write(lambda db: self._note(db, answer))

    def _note(self, db: Database, answer: Answer) -> None:
        if answer.outcome == "accepted":
            outbox.end_trouble(db, self.name)
        else:
            outbox.note_trouble(db, self.name, answer.cause, answer.outcome == "rejected")

    async def _write(self, change: Callable[[Database], None]) -> None:
        def write() -> None:
            with writing(self._config) as db, transaction(db):
                change(db)

        await asyncio.to_thread(write)

    async def _pause(self, seconds: float) -> bool:
        """False if the dispatcher is closed meanwhile."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closing.wait(), seconds)
        return not self._closing.is_set()
