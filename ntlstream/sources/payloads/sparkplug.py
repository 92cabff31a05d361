"""Sparkplug B. A message's key is its MQTT topic, also where it is bridged to Kafka.

1. A birth message gives each metric's name, alias and type; later ones may carry only the alias.
   The last few births of each sender are kept, so that a message that is read again after a crash
   is still decoded with the birth that came before it.
2. A birth's values are current, however long ago they last changed. What it leaves out has ended,
   and a node's birth ends its devices' values until they are born again.
3. A historical value keeps its own stamp.
4. A node numbers its messages, and those of its devices, from 0 to 255 and round again.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
from google.protobuf.message import DecodeError

from ntlstream.config.inputs import PayloadSettings
from ntlstream.sources.payloads.cache import DiskCache
from ntlstream.sources.payloads.message import (
    Group,
    LossError,
    RawMessage,
    UnreadableError,
)
from ntlstream.sources.payloads.sparkplug_metrics import flattened, payload_class, values_of
from ntlstream.stream.words import VOID

BIRTHS_KEPT = 4
SEQUENCE = 256
DEATH_ERROR_MS = 10_000  # how much too late the estimated time of a death may be

_HOUSEKEEPING = ("bdSeq", "Node Control/", "Device Control/", "Properties/")


class _Birth(msgspec.Struct):
    time: int
    types: dict[str, int]
    aliases: dict[int, str]
    session: Any
    # The names in `types` that stand for other values, such as an array for its elements.
    parts: dict[str, list[str]] = {}

    def names(self) -> set[str]:
        """Of its values."""
        metrics = (name for name in self.types if not name.startswith(_HOUSEKEEPING))
        return {part for name in metrics for part in self.parts.get(name, [name])}


_Births = dict[str, list[_Birth]]  # by device; the node's own are under ""


@dataclass
class _Node:
    """Times are in milliseconds. Only the births outlive the process."""

    name: str
    births: _Births
    last_stamps: tuple[int, int] | None = None  # its own, and its message's
    last_number: tuple[int, int] | None = None  # with that message's stamp
    died_at: dict[str, int] = field(default_factory=dict)  # by device
    sent: dict[str, set[str]] = field(default_factory=dict)  # tags by device, born or not

    def senders(self) -> set[str]:
        return {*self.births, *self.sent}


class Sparkplug:
    def __init__(self, payload: PayloadSettings, cache: DiskCache, advice: str) -> None:
        """`advice` says how to get a birth."""
        self._settings, self._advice = payload, advice
        self._cache = cache
        self._class = payload_class()
        self._nodes: dict[str, _Node] = {}

    def __call__(self, message: RawMessage) -> Iterator[Group | UnreadableError]:
        topic = (message.key or b"").decode(errors="replace").split("/")
        if "STATE" in topic[:2]:  # a host's own status
            return
        if topic[0] != "spBv1.0" or len(topic) not in (4, 5):
            raise UnreadableError(
                "it has no Sparkplug topic. Read only spBv1.0/#; a bridge must make that the key"
            )
        try:
            payload = self._class.FromString(message.value)
        except DecodeError:
            raise UnreadableError("the message is not Sparkplug B. Check source.payload") from None
        kind, device, received = topic[2][1:], "".join(topic[4:]), message.timestamp or 0
        if kind not in ("BIRTH", "DATA", "DEATH"):
            return
        node = self._node(f"{topic[1]}/{topic[3]}")
        if kind == "BIRTH":
            yield from self._born(node, device, payload, received)
        elif kind == "DATA":
            births = node.births.get(device, [])
            before = [birth for birth in births if birth.time <= payload.timestamp] or births
            birth = before[-1] if before else _Birth(0, {}, {}, None)
            # A value that changed just before the birth was sent is still the newer one.
            since = birth.time if birth.time <= payload.timestamp else 0
            yield from self._readings(node, device, payload, received, birth, since)
        elif not _is_reborn(node, payload):
            yield self._died(node, device, payload, received)
        if topic[2] != "NDEATH" and (lost := _lost_before(node, payload, topic[2] == "NBIRTH")):
            yield LossError(
                f"at least {lost} of Sparkplug node {node.name[:200]}'s messages did not arrive, "
                f"so its values may be out of date. {self._advice}"
            )

    def _node(self, name: str) -> _Node:
        if name not in self._nodes:
            births = msgspec.json.decode(self._cache.load(name) or b"{}", type=_Births)
            self._nodes[name] = _Node(name, births)
        return self._nodes[name]

    def _born(
        self, node: _Node, device: str, payload: Any, received: int
    ) -> Iterator[Group | UnreadableError]:
        birth, births = _birth(payload), node.births.get(device, [])
        if birth not in births:
            births = [*births, birth]
            # Saved first: if that fails, the retry must not find the birth already known.
            known = node.births | {device: births[-BIRTHS_KEPT:]}
            self._cache.save(node.name, msgspec.json.encode(known))
            node.births = known
        since, died_at = birth.time, max(node.died_at.get(each, 0) for each in ("", device))
        if since <= died_at < since + DEATH_ERROR_MS:
            since = died_at + 1
        before = self._tags(node, device, births[: births.index(birth)]) | node.sent.pop(
            device, set()
        )
        if gone := before - self._tags(node, device, [birth]):
            yield since or None, dict.fromkeys(sorted(gone), VOID)
        if not device and since and (ended := self._ended(node, node.senders() - {""})):
            yield since - 1, ended  # the devices' births may have this one's stamp
        yield from self._readings(node, device, payload, received, birth, since)

    def _readings(
        self, node: _Node, device: str, payload: Any, received: int, birth: _Birth, since: int
    ) -> Iterator[Group | UnreadableError]:
        """Live values are stamped `since` at the earliest."""
        newest = sent = payload.timestamp
        known = node.sent.setdefault(device, set())
        for name, metric in flattened(payload.metrics, birth.aliases):
            if not name:
                yield UnreadableError(f"an alias comes before its birth message. {self._advice}")
                continue
            if name.startswith(_HOUSEKEEPING):
                continue
            values = values_of(name, metric, metric.datatype or birth.types.get(name, 0))
            if values and name in birth.parts:  # bad as a whole, or an array, which may have shrunk
                own = {} if values == {name: VOID} else values
                values = dict.fromkeys(birth.parts[name], VOID) | own
            tags = {self._tag(node, device, each): value for each, value in values.items()}
            known.update(tags)
            if tags and metric.is_historical:
                yield metric.timestamp or sent or None, tags
            elif tags:
                stamp = max(metric.timestamp or sent, since)
                newest = max(newest, stamp)
                yield stamp or None, tags
        if newest:
            node.last_stamps = newest, received

    def _died(self, node: _Node, device: str, payload: Any, received: int) -> Group:
        """Ends the values of a node's or device's tags.

        A node prepares its death message when it connects, so that stamp is too early. The time
        of death is its last stamp plus how long it has been silent since, by the messages' times.
        """
        stamp = received
        if node.last_stamps:
            last, then = node.last_stamps
            stamp = last + max(received - then, 1)
        node.died_at[device] = stamp = max(stamp, payload.timestamp)
        return stamp or None, self._ended(node, {device} if device else node.senders())

    def _ended(self, node: _Node, devices: set[str]) -> dict[str, Any]:
        born = (self._tags(node, each, node.births.get(each, [])) for each in devices)
        sent = (node.sent.get(each, ()) for each in devices)
        return dict.fromkeys(sorted(set().union(*born, *sent)), VOID)

    def _tags(self, node: _Node, device: str, births: list[_Birth]) -> set[str]:
        """Those of the last of these births."""
        return {self._tag(node, device, name) for birth in births[-1:] for name in birth.names()}

    def _tag(self, node: _Node, device: str, name: str) -> str:
        if self._settings.names == "short":
            return name
        return f"{node.name}/{device}/{name}" if device else f"{node.name}/{name}"


def _birth(payload: Any) -> _Birth:
    birth = _Birth(payload.timestamp, {}, {}, _session(payload))
    templates: list[str] = []  # that the metric is inside
    for name, metric in flattened(payload.metrics, {}):
        if not name:
            continue
        birth.types[name] = metric.datatype
        if metric.HasField("alias"):
            birth.aliases[metric.alias] = name
        templates = [each for each in templates if name.startswith(f"{each}/")]
        if metric.HasField("template_value"):
            birth.parts[name] = []
            templates.append(name)
            continue
        if (parts := list(values_of(name, metric, metric.datatype))) != [name]:
            birth.parts[name] = parts
        for template in templates:
            birth.parts[template] += parts
    return birth


def _session(payload: Any) -> object:
    metrics = (metric for metric in payload.metrics if metric.name == b"bdSeq")
    return next((values_of("", metric, 0).get("") for metric in metrics), None)


def _is_reborn(node: _Node, death: Any) -> bool:
    """The MQTT broker may announce the end of a connection after the next one has begun."""
    births, session = node.births.get("", []), _session(death)
    return bool(births) and session is not None and births[-1].session not in (None, session)


def _lost_before(node: _Node, payload: Any, anew: bool) -> int:
    """How many of the node's messages are missing before this one, less any whole rounds."""
    if not payload.HasField("seq"):
        return 0
    lost = 0
    if node.last_number and not anew:
        number, stamp = node.last_number
        lost = (payload.seq - number - 1) % SEQUENCE
        behind = payload.timestamp == stamp and lost >= SEQUENCE // 2
        if lost and (payload.timestamp < stamp or behind):  # a message that comes again
            return 0
    node.last_number = payload.seq, payload.timestamp
    return lost
