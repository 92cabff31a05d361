"""A channel makes one attempt and says how it went. The dispatcher handles order and retries."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from ntlstream.notify.render import RenderedMessage, Renderer
from ntlstream.store.outbox import Notice


@dataclass(frozen=True)
class Answer:
    outcome: Literal["accepted", "retry", "rejected"]
    cause: str = ""  # goes into the log, so it never holds an address or the peer's own words
    retry_after: float = 0  # seconds

    @classmethod
    def of_exception(cls, error: Exception) -> "Answer":
        """Only its type is given, as its text may hold the channel's secret address."""
        return cls("retry", type(error).__name__)


class Channel(ABC):
    takes_acknowledgements = False
    # If not, it gets no reminder, and an update only to page again: for news, or a critical turn.
    takes_updates = True
    needs_refreshing = False  # whether `refresh` is called
    min_open_time = 0  # an alert's ending is held back until it has been open there this long

    @abstractmethod
    async def send(self, notice: Notice) -> Answer: ...

    async def refresh(self, open_alerts: Sequence[Notice]) -> Answer | None:
        """Called regularly with the open alerts that it was sent, for a peer that may lose them."""
        return None

    async def close(self) -> None:
        return None


class Ownership(Protocol):
    """In a group, a plant can move to another worker while notices are waiting here."""

    async def may_send(self) -> bool:
        """False once another worker has the plant."""

    def delivered(self, channel: str, notices: Sequence[Notice]) -> None:
        """The channel has accepted or refused these, so no later owner should send them again."""


class PeopleChannel(Channel):
    """People read it, so many notices at once become one digest."""

    def __init__(self, renderer: Renderer) -> None:
        self._renderer = renderer

    @abstractmethod
    async def send_message(self, message: RenderedMessage) -> Answer: ...

    async def send(self, notice: Notice) -> Answer:
        return await self.send_message(self._renderer.message(notice))

    async def send_digest(self, notices: Sequence[Notice]) -> Answer:
        return await self.send_message(self._renderer.digest(notices))
