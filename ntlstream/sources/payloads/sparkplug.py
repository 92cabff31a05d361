"""Sparkplug B, bridged from MQTT with the MQTT topic as the Kafka key.

A birth message gives each metric's name, alias and type; later ones may carry only the alias.
The last few births of each sender are kept, so that a message that is read again after a crash
is still decoded with the birth that came before it.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from ntlstream.config.inputs import PayloadSettings
from ntlstream.sources.payloads.cache import DiskCache
from ntlstream.sources.payloads.message import Group, RawMessage, UnreadableError
from ntlstream.stream.words import VOID, is_good

BIRTHS_KEPT = 4

_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # by datatype; they travel as unsigned
_HOUSEKEEPING = ("bdSeq", "Node Control/", "Device Control/", "Properties/")
_VALUES = ("int_value", "long_value", "float_value", "double_value", "boolean_value", "text_value")
# The fields that are read, by their numbers in the specification. A star marks a repeated one.
_LAYOUT = {
    "Property": {3: "uint32 int_value"},
    "Properties": {1: "*bytes keys", 2: "*Property values"},
    "Metric": {
        1: "bytes name",
        2: "uint64 alias",
        3: "uint64 timestamp",
        4: "uint32 datatype",
        7: "bool is_null",
        9: "Properties properties",
        10: "uint32 int_value",
        11: "uint64 long_value",
        12: "float float_value",
        13: "double double_value",
        14: "bool boolean_value",
        15: "bytes text_value",
    },
    "Payload": {1: "uint64 timestamp", 2: "*Metric metrics"},
}


class _Birth(msgspec.Struct):
    time: int
    types: dict[str, int]
    aliases: dict[int, str]
    session: Any


_Node = dict[str, list[_Birth]]  # by device; the node's own are under ""


def _payload_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug.proto", syntax="proto2")
    for name, fields in _LAYOUT.items():
        message = file.message_type.add(name=name)
        for number, written in fields.items():
            kind, field_name = written.lstrip("*").split()
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if "*" in written else field.LABEL_OPTIONAL
            if kind in _LAYOUT:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


class Sparkplug:
    def __init__(self, payload: PayloadSettings, cache: DiskCache) -> None:
        self._settings = payload
        self._cache = cache
        self._class = _payload_class()
        self._nodes: dict[str, _Node] = {}
        self._last_stamps: dict[str, tuple[int, int]] = {}  # by node: its own, and Kafka's

    def __call__(self, message: RawMessage) -> Iterator[Group | UnreadableError]:
        topic = (message.key or b"").decode(errors="replace").split("/")
        if "STATE" in topic[:2]:  # a host's own status
            return
        if topic[0] != "spBv1.0" or len(topic) not in (4, 5):
            raise UnreadableError("the key is no Sparkplug topic. Bridge the MQTT topic as the key")
        kind, node, device = topic[2][1:], f"{topic[1]}/{topic[3]}", "".join(topic[4:])
        try:
            payload = self._class.FromString(message.value)
        except DecodeError:
            raise UnreadableError("the message is not Sparkplug B. Check source.payload") from None
        if kind == "BIRTH":
            self._born(node, device, payload)
        if kind in ("BIRTH", "DATA"):
            yield from self._readings(node, device, payload, message.timestamp or 0)
        elif kind == "DEATH" and not self._is_reborn(node, payload):
            yield self._died(node, device, payload, message.timestamp or 0)

    def _node(self, node: str) -> _Node:
        if node not in self._nodes:
            self._nodes[node] = msgspec.json.decode(self._cache.load(node) or b"{}", type=_Node)
        return self._nodes[node]

    def _born(self, node: str, device: str, payload: Any) -> None:
        named = [(_text(metric.name), metric) for metric in payload.metrics]
        birth = _Birth(
            payload.timestamp,
            {name: metric.datatype for name, metric in named},
            {metric.alias: name for name, metric in named if metric.HasField("alias")},
            _session(payload),
        )
        births = self._node(node).get(device, [])
        if birth not in births:
            known = self._nodes[node] | {device: [*births, birth][-BIRTHS_KEPT:]}
            # Saved first: if that fails, the retry must not find the birth already known.
            self._cache.save(node, msgspec.json.encode(known))
            self._nodes[node] = known

    def _readings(
        self, node: str, device: str, payload: Any, received: int
    ) -> Iterator[Group | UnreadableError]:
        births = self._node(node).get(device, [])
        before = [birth for birth in births if birth.time <= payload.timestamp] or births
        birth = before[-1] if before else _Birth(0, {}, {}, None)
        for metric in payload.metrics:
            name = _text(metric.name) or birth.aliases.get(metric.alias)
            if not name:
                yield UnreadableError(
                    "an alias comes before its birth message. Have the node send a rebirth, and "
                    "keep all of a node's messages on one partition"
                )
            elif not name.startswith(_HOUSEKEEPING):
                stamp = metric.timestamp or payload.timestamp or None
                self._last_stamps[node] = max(stamp or 0, payload.timestamp), received
                value = _value(metric, metric.datatype or birth.types.get(name, 0))
                yield stamp, {self._tag(node, device, name): value}

    def _is_reborn(self, node: str, death: Any) -> bool:
        """The MQTT broker may announce the end of a connection after the next one has begun."""
        births, session = self._node(node).get("", []), _session(death)
        return bool(births) and session is not None and births[-1].session not in (None, session)

    def _died(self, node: str, device: str, payload: Any, received: int) -> Group:
        """Ends the values of a node's or device's tags.

        A node prepares its death message when it connects, so that stamp is too early. The time
        of death is its last stamp plus how long it has been silent since, by Kafka's clock.
        """
        last, then = self._last_stamps.get(node, (received, received))
        stamp = max(payload.timestamp, last and last + max(received - then, 1))
        return stamp or None, {
            self._tag(node, each, name): VOID
            for each, births in self._node(node).items()
            if device in ("", each)
            for name in births[-1].types
            if not name.startswith(_HOUSEKEEPING)
        }

    def _tag(self, node: str, device: str, name: str) -> str:
        if self._settings.names == "short":
            return name
        return "/".join(part for part in (node, device, name) if part)


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def _session(payload: Any) -> object:
    return next((_value(metric, 0) for metric in payload.metrics if metric.name == b"bdSeq"), None)


def _value(metric: Any, datatype: int) -> object:
    properties = dict(zip(metric.properties.keys, metric.properties.values, strict=False))
    if b"Quality" in properties and not is_good(properties[b"Quality"].int_value, "sparkplug"):
        return VOID
    held = next((name for name in _VALUES if metric.HasField(name)), None)
    if metric.is_null or held is None:
        return VOID
    value = getattr(metric, held)
    if held in ("int_value", "long_value") and (bits := _SIGNED_BITS.get(datatype)):
        return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
    return _text(value) if held == "text_value" else value
