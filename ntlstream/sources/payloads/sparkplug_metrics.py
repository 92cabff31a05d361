"""Sparkplug B's Protobuf messages, and the values in their metrics."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from ntlstream.stream.words import VOID, is_good

MAX_ELEMENTS = 64  # a longer array is a waveform or a log, and would crowd out the plant's tags

_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # by datatype; they travel as unsigned
_ELEMENTS = dict(enumerate("bhiqBHIQfd", start=22))  # `struct`'s codes, by an array's datatype
_BOOLEAN_ARRAY = 32
_VALUES = ("int_value", "long_value", "float_value", "double_value", "boolean_value", "text_value")
# The fields that are read, by their numbers in the specification. A star marks a repeated one.
_LAYOUT = {
    "Property": {3: "uint32 int_value"},
    "Properties": {1: "*bytes keys", 2: "*Property values"},
    "Template": {2: "*Metric metrics", 5: "bool is_definition"},
    "Metric": {
        1: "bytes name",
        2: "uint64 alias",
        3: "uint64 timestamp",
        4: "uint32 datatype",
        5: "bool is_historical",
        7: "bool is_null",
        9: "Properties properties",
        10: "uint32 int_value",
        11: "uint64 long_value",
        12: "float float_value",
        13: "double double_value",
        14: "bool boolean_value",
        15: "bytes text_value",
        16: "bytes bytes_value",
        17: "bytes dataset_value",
        18: "Template template_value",
    },
    "Payload": {1: "uint64 timestamp", 2: "*Metric metrics", 3: "uint64 seq"},
}


def payload_class() -> Any:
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


def flattened(
    metrics: Iterable[Any], aliases: Mapping[int, str], inside: str = ""
) -> Iterator[tuple[str | None, Any]]:
    """Each metric by its name, or None for an unknown alias; after a template, its members.

    A member is named `Pump/Speed`, and takes over its template's stamp and flags.
    """
    for metric in metrics:
        name = inside + _text(metric.name) if metric.name else aliases.get(metric.alias)
        if not metric.HasField("template_value"):
            yield name, metric
        elif not metric.template_value.is_definition:
            yield name, metric
            members, bad = metric.template_value.metrics, _is_bad(metric)
            for member in members:
                member.timestamp = member.timestamp or metric.timestamp
                member.is_historical |= metric.is_historical
                member.is_null |= bad
            if name:
                yield from flattened(members, aliases, f"{name}/")


def values_of(name: str, metric: Any, datatype: int) -> dict[str, object]:
    """Its value, or an array's as `name[0]` and so on. What is not read is a word that says so."""
    if _is_bad(metric):
        return {name: VOID}
    for held in _VALUES:
        if metric.HasField(held):
            value = getattr(metric, held)
            if held in ("int_value", "long_value") and (bits := _SIGNED_BITS.get(datatype)):
                value = (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
            return {name: _text(value) if held == "text_value" else value}
    if metric.HasField("template_value"):
        return {}
    if metric.HasField("dataset_value"):
        return {name: "a data set, which is not read"}
    if not metric.HasField("bytes_value"):
        return {name: VOID}
    elements = _elements(metric.bytes_value, datatype)
    if elements is None:
        return {name: f"not read: no array of at most {MAX_ELEMENTS} numbers"}
    return {f"{name}[{index}]": value for index, value in enumerate(elements)}


def _elements(packed: bytes, datatype: int) -> Iterable[object] | None:
    """Numbers are little-endian. Booleans are a count in four bytes, then bits from the highest."""
    if datatype == _BOOLEAN_ARRAY:
        count = int.from_bytes(packed[:4], "little")
        if count <= min(MAX_ELEMENTS, 8 * (len(packed) - 4)):
            return [packed[4 + bit // 8] >> (7 - bit % 8) & 1 for bit in range(count)]
    elif code := _ELEMENTS.get(datatype):
        count, rest = divmod(len(packed), struct.calcsize(f"<{code}"))
        if count <= MAX_ELEMENTS and not rest:
            return struct.unpack(f"<{count}{code}", packed)
    return None


def _is_bad(metric: Any) -> bool:
    if metric.is_null or not metric.HasField("properties"):
        return bool(metric.is_null)
    properties = dict(zip(metric.properties.keys, metric.properties.values, strict=False))
    return b"Quality" in properties and not is_good(properties[b"Quality"].int_value, "sparkplug")


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")
