"""A channel makes one attempt and says how it went. The dispatcher owns order and retries."""

from dataclasses import dataclass
from typing import Literal, Protocol

from ntlstream.records import Alert


@dataclass(frozen=True)
class Answer:
    outcome: Literal["accepted", "retry", "rejected"]
    cause: str = ""  # goes into the log, so it never holds an address or the peer's own words
    retry_after: float = 0  # seconds


class Channel(Protocol):
    async def send(self, alert: Alert) -> Answer: ...


def delivery_key(alert: Alert) -> str:
    """The same on every attempt and after a restart, so that a receiver can drop repeats."""
    return f"{alert.id}-{alert.revision}"
