"""What every payload parser takes and returns."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec


class RawMessage(msgspec.Struct, frozen=True, gc=False):
    """A message as a source received it. A backlog has millions, so it is no named tuple."""

    value: bytes
    key: bytes | None = None
    timestamp: int | None = None  # the broker's own, or when it arrived; in milliseconds
    replayed: bool = False  # from `ntlstream replay`: flat JSON, whatever the topic's format


class UnreadableError(Exception):
    """Its text gives the cause and the remedy.

    A parser raises it to reject the whole message, or yields it to reject one item.
    """


class LossError(UnreadableError):
    """Yielded for messages that never arrived, which raises a health alert."""


class Prefixes(NamedTuple):
    """Who sent some values. `series` and `with_host` are what may precede a field's name."""

    series: str
    host: str
    with_host: str
    optional_series: bool = False  # whether a field's name alone may be a tag


class Sent(NamedTuple):
    """What a message says of itself. With no values beside it, it is a keep-alive."""

    stamp: object  # as written, or None
    writer: str  # tells its sender from others on the partition


# A stamp and the values under it, all as written. With prefixes, `GatewayNames` names them.
Group = tuple[object, dict[str, Any]] | tuple[object, dict[str, Any], Prefixes]
Parser = Callable[[RawMessage], Iterable[Group | Sent | UnreadableError]]
