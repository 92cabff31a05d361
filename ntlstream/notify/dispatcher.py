"""Works through one channel's outbox in order: send first, record second.

A crash between the two repeats a notice under the same key; the other order would lose it.
"""

import asyncio
from contextlib import suppress

import structlog

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.notify.channel import Channel, delivery_key
from ntlstream.records import Alert
from ntlstream.store import outbox

FIRST_DELAY = 1.0  # seconds, doubling
LONGEST_DELAY = 30.0
LONGEST_RETRY_AFTER = 3600.0


class Dispatcher:
    """Each channel has its own, so that one channel's trouble delays no other."""

    def __init__(self, config: Config, name: str, channel: Channel) -> None:
        self._config = config
        self._name = name
        self._channel = channel
        self._news = asyncio.Event()
        self._closing = asyncio.Event()
        self._log = structlog.get_logger().bind(channel=name)

    def wake(self) -> None:
        """The outbox has grown."""
        self._news.set()

    def close(self) -> None:
        """Makes `run` return once the outbox is empty or the channel asks it to wait."""
        self._closing.set()
        self._news.set()

    async def run(self) -> None:
        while True:
            self._news.clear()
            closing = self._closing.is_set()
            found = await asyncio.to_thread(outbox.next_notice, self._config, self._name)
            if found is None:
                if closing:
                    return
                await self._news.wait()
                continue
            notice, told = found
            unheard_of = notice.state == "resolved" and not told
            outcome = "skipped" if unheard_of else await self._deliver(notice)
            if outcome is None or not await self._record(notice, outcome):
                return

    async def _deliver(self, notice: Alert) -> outbox.Outcome | None:
        log = self._log.bind(delivery_key=delivery_key(notice), state=notice.state)
        delay = FIRST_DELAY
        while True:
            answer = await self._channel.send(notice)
            if answer.outcome == "accepted":
                log.info("alert delivered")
                return "accepted"
            if answer.outcome == "rejected":
                log.error("alert refused by the channel; check its url", cause=answer.cause)
                return "rejected"
            wait = max(delay, min(answer.retry_after, LONGEST_RETRY_AFTER))
            log.warning("alert not delivered yet", cause=answer.cause, retry_in=f"{wait:.0f}s")
            if not await self._pause(wait):
                return None
            delay = min(2 * delay, LONGEST_DELAY)

    async def _record(self, notice: Alert, outcome: outbox.Outcome) -> bool:
        """Keeps trying on a full disk, rather than page again and again."""
        while True:
            try:
                await asyncio.to_thread(outbox.settle, self._config, self._name, notice, outcome)
            except UserError as error:
                self._log.error("delivery not recorded yet", cause=str(error))
                if not await self._pause(5 * FIRST_DELAY):
                    return False
            else:
                return True

    async def _pause(self, seconds: float) -> bool:
        """False if the dispatcher is closed meanwhile."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closing.wait(), seconds)
        return not self._closing.is_set()
