"""What every payload format takes and gives."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple


class RawMessage(NamedTuple):
    value: bytes
    key: bytes | None = None
    timestamp: int | None = None  # Kafka's own, in milliseconds
    replayed: bool = False  # from `ntlstream replay`: flat JSON, whatever the topic's format


class UnreadableError(Exception):
    """Raised, it costs the message; yielded, one item. Its text gives the cause and the remedy."""


Group = tuple[object, dict[str, Any]]  # a stamp and the values under it, all as written
Parser = Callable[[RawMessage], Iterable[Group | UnreadableError]]
