"""What every payload parser takes and returns."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple


class RawMessage(NamedTuple):
    """A message as a source received it."""

    value: bytes
    key: bytes | None = None
    timestamp: int | None = None  # the broker's own, in milliseconds
    replayed: bool = False  # from `ntlstream replay`: flat JSON, whatever the topic's format


class UnreadableError(Exception):
    """Its text gives the cause and the remedy.

    A parser raises it to reject the whole message, or yields it to reject one item.
    """


Group = tuple[object, dict[str, Any]]  # a stamp and the values under it, all as written
Parser = Callable[[RawMessage], Iterable[Group | UnreadableError]]
