"""A channel makes one attempt and says how it went. The dispatcher owns order and retries."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ntlstream.notify.render import Message, Renderer
from ntlstream.store.outbox import Notice


@dataclass(frozen=True)
class Answer:
    outcome: Literal["accepted", "retry", "rejected"]
    cause: str = ""  # goes into the log, so it never holds an address or the peer's own words
    retry_after: float = 0  # seconds


class Channel(ABC):
    hears_acknowledgements = False
    linger = 0  # how long an alert must have been known there before it is resolved

    @abstractmethod
    async def send(self, notice: Notice) -> Answer: ...

    async def refresh(self, standing: Sequence[Notice]) -> Answer | None:
        """Called every so often with the alerts that it holds as open, for a peer that forgets."""
        return None

    async def close(self) -> None:
        return None


class PeopleChannel(Channel):
    """People read it, so many notices at once become one digest."""

    def __init__(self, renderer: Renderer) -> None:
        self._renderer = renderer

    @abstractmethod
    async def say(self, message: Message) -> Answer: ...

    async def send(self, notice: Notice) -> Answer:
        return await self.say(self._renderer.message(notice))

    async def send_digest(self, notices: Sequence[Notice]) -> Answer:
        return await self.say(self._renderer.digest(notices))
