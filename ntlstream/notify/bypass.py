"""The one way past the outbox, for health alerts that say that the store or the plant is down.

The outbox is in the plant's store, so it cannot carry those. Nothing is queued here: the caller
remembers which channels still need an alert, and keeps calling `send`.
"""

import asyncio
from collections import Counter
from collections.abc import Collection, Mapping

import structlog

from ntlstream.config.schema import Config
from ntlstream.notify.channel import Answer, Ownership
from ntlstream.notify.channels import open_channel
from ntlstream.records import Alert
from ntlstream.store.outbox import Notice
from ntlstream.system.clock import Clock
from ntlstream.system.throttle import Throttle

RETRY_SECONDS = 30.0

log = structlog.get_logger()


class Bypass:
    def __init__(
        self,
        console: str | None,
        clock: Clock,
        ownership: Ownership | None = None,
        attempts: Mapping[str, Counter[str]] | None = None,
    ) -> None:
        """`console` is the address that messages link to. `attempts` are counters by channel."""
        self._console, self._ownership, self._attempts = console, ownership, attempts or {}
        self._retries = Throttle(RETRY_SECONDS, clock)

    async def send(self, config: Config, alert: Alert, channels: Collection[str]) -> list[str]:
        """Tries each channel once, and returns those that accepted or refused the alert for good.

        After a failure, calls for the same notice do nothing until it is time for a retry.
        """
        notice = Notice.of(alert)
        if not channels or not self._retries.allow(notice.key):
            return []
        if self._ownership and not await self._ownership.may_send():
            return []
        names = list(channels)
        answers = await asyncio.gather(*(self._attempt(config, name, notice) for name in names))
        done = [name for name, each in zip(names, answers, strict=True) if each.outcome != "retry"]
        if done == names:
            self._retries.release(notice.key)
        return done

    async def _attempt(self, config: Config, name: str, notice: Notice) -> Answer:
        try:
            channel = open_channel(config, name, self._console)
            try:
                answer = await channel.send(notice)
            finally:
                await channel.close()
        except Exception as error:
            answer = Answer.of_exception(error)
        if name in self._attempts:
            self._attempts[name][answer.outcome] += 1
        if answer.outcome != "accepted":
            log.warning("alert not delivered", plant=config.plant, channel=name, cause=answer.cause)
        return answer
