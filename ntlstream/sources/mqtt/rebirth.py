"""Asks Sparkplug nodes for their births. It is all that is ever published, and only if allowed."""

from google.protobuf.message import DecodeError

from ntlstream.sources.payloads.sparkplug import SEQUENCE
from ntlstream.sources.payloads.sparkplug_metrics import payload_class
from ntlstream.system import clock
from ntlstream.system.throttle import Throttle
from ntlstream.times import MILLISECOND

ASK_SECONDS = 60.0  # between requests to one node
MAX_NODES = 10_000

_BOOLEAN = 11


class Rebirths:
    """One connection's. A node is asked if its birth has not been seen, or its `seq` skips."""

    def __init__(self) -> None:
        self._class, self._asked = payload_class(), Throttle(ASK_SECONDS)
        self._numbers: dict[tuple[str, str], int | None] = {}  # None while it needs a birth

    def request(self, topic: bytes, payload: bytes) -> tuple[str, bytes] | None:
        """The topic and the payload to publish after this message, if any."""
        levels = topic.decode(errors="replace").split("/")
        if (
            len(levels) < 4
            or levels[0] != "spBv1.0"
            or levels[2][1:] not in ("BIRTH", "DATA", "DEATH")
        ):
            return None
        node, kind = (levels[1], levels[3]), levels[2]
        if kind == "NDEATH" or (node not in self._numbers and len(self._numbers) >= MAX_NODES):
            return None
        try:
            number = self._class.FromString(payload).seq
        except DecodeError:
            return None
        last = self._numbers.get(node)
        in_step = kind == "NBIRTH" or (last is not None and number == (last + 1) % SEQUENCE)
        self._numbers[node] = number if in_step else None
        if in_step or not self._asked.allow(node):
            return None
        command = self._class(timestamp=clock.now() // MILLISECOND)
        command.metrics.add(name=b"Node Control/Rebirth", datatype=_BOOLEAN, boolean_value=True)
        return f"spBv1.0/{levels[1]}/NCMD/{levels[3]}", command.SerializeToString()
