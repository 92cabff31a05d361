"""The message in which the OPC UA source keeps what its server has reported."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from ntlstream.sources.payloads.message import Group, RawMessage, Sent

BAD = "bad"  # the value of a node whose status is not good: a word that means `VOID`

_decode = msgspec.json.Decoder(dict[int, dict[str, float | str]]).decode


class Change(NamedTuple):
    time: int
    tag: str
    value: float | str  # finite, or a word


def changes_message(changes: Iterable[Change]) -> bytes:
    groups: dict[int, dict[str, float | str]] = {}
    for time, tag, value in changes:
        groups.setdefault(time, {})[tag] = value
    return msgspec.json.encode(groups)


def keep_alive_message(time: int) -> bytes:
    """Says that nothing has changed up to this time."""
    return msgspec.json.encode({time: {}})


def parse_changes(message: RawMessage) -> list[Group | Sent]:
    groups = _decode(message.value)
    return [(time, values) if values else Sent(time, "") for time, values in groups.items()]
