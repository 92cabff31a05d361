"""The same three seconds of a plant, as each gateway would send them."""

import io
import json
import struct

import fastavro

from ntlstream.config.schema import Config
from ntlstream.records import End
from ntlstream.sources.payloads import parser_for
from ntlstream.sources.payloads.decode import MessageDecoder
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.stream.grid import Grid

T0 = 1_772_431_200  # 2026-03-02T06:00:00Z
TRUTH = [(T0, 3.5, True), (T0 + 1, 3.25, True), (T0 + 2, -4.0, False)]
SCHEMA = {
    "type": "record",
    "name": "Row",
    "fields": [
        {"name": "time", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "LT101", "type": ["null", "double"]},
        {"name": "P101", "type": "boolean"},
    ],
}


def settings(payload, **changes):
    source = {"kafka": {"bootstrap_servers": "x:1", "topics": "t"}, "payload": payload}
    return Config(**{"plant": "p", "period": "1s", "source": source} | changes)


def decoder_for(config):
    return MessageDecoder(config, "t/0", parser_for(config.source, config.state_dir))


def decoded(config, messages):
    """The rows and the rejections."""
    readings, rejections = decoder_for(config).decode(messages, 2**62)
    rows, skipped = Grid(config).feed([readings, End()])
    return rows, rejections + skipped


def as_json(document, key=None):
    return RawMessage(json.dumps(document).encode(), key and key.encode())


def iso(second):
    return f"2026-03-02T06:00:{second - T0:02d}.0000000Z"


def opc_sample(second, value, **more):
    """From OPC Publisher in Samples mode."""
    return as_json(
        {"NodeId": "a", "Value": {"Value": value, "SourceTimestamp": iso(second)}} | more
    )


def connect_record(value, key=None):
    """As Kafka Connect's JSON converter writes it by default."""
    schema = {"type": "struct", "fields": [], "optional": False}
    key = key and json.dumps({"schema": schema, "payload": key})
    return as_json({"schema": schema, "payload": value}, key)


def avro(record, schema_id=7):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, SCHEMA, record)
    return RawMessage(b"\0" + schema_id.to_bytes(4) + body.getvalue())


def field(number, value):
    """One Protobuf field, written without the library that reads it."""

    def varint(number):
        return (
            bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)
        )

    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def metrics_field(*metrics):
    """Of a Sparkplug payload or template. A metric is its fields by number."""
    return b"".join(field(2, b"".join(field(*pair) for pair in m.items())) for m in metrics)


def sparkplug(kind, second, *metrics, device="/plc", seq=None):
    body = metrics_field(*metrics) + (b"" if seq is None else field(3, seq))
    return RawMessage(field(1, 1000 * second) + body, f"spBv1.0/aqua/{kind}/edge{device}".encode())


def _telegraf(time, level, pump):
    fields = {"LT101": level, "P101": pump}
    return {"name": "opcua", "tags": {"id": "a"}, "fields": fields, "timestamp": time}


def _readings():
    for time, level, pump in TRUTH:
        yield from ((time, "LT101", level), (time, "P101", pump))


def _opc(time, level, pump):
    values = {"LT101": level} | ({} if time == T0 + 1 else {"P101": pump})  # a delta frame
    payload = {tag: {"Value": v, "SourceTimestamp": iso(time)} for tag, v in values.items()}
    return {"MessageType": "ua-data", "Messages": [{"Payload": payload}]}


SHORT = {"names": "short"}
SHAPES = {
    "json": ({}, [as_json({"time": iso(t), "LT101": v, "P101": p}) for t, v, p in TRUTH]),
    "telegraf": (
        SHORT,
        [as_json(_telegraf(*TRUTH[0])), as_json({"metrics": [_telegraf(*r) for r in TRUTH[1:]]})],
    ),
    "influx": (
        SHORT,
        [
            RawMessage(rf"pumps,area=raw\ water LT101={v},P101={'ft'[p]} {t}000000000".encode())
            for t, v, p in TRUTH
        ],
    ),
    "kepware": (
        SHORT,
        [
            as_json(
                {
                    "timestamp": 1000 * T0 + 9900,
                    "values": [
                        {"id": f"PLC1.{tag}", "v": value, "q": True, "t": 1000 * time}
                        for time, tag, value in sorted(_readings(), key=lambda r: r[1])
                    ],
                }
            )
        ],
    ),
    "opc-publisher": ({}, [as_json(_opc(*row)) for row in TRUTH]),
    "plc4x": (
        {},
        [as_json({"tags": {"LT101": v, "P101": p}, "timestamp": 1000 * t}) for t, v, p in TRUTH],
    ),
    "umh": (
        SHORT,
        [
            as_json({"value": v, "timestamp_ms": 1000 * t}, f"umh.v1.aqua.intake._historian.{tag}")
            for t, tag, v in _readings()
        ],
    ),
    "reading": (
        {"time_field": "ts"},
        [
            as_json({"tag": n, "value": v, "quality": "Good", "ts": 1000 * t})
            for t, n, v in _readings()
        ],
    ),
    "sparkplug": (
        SHORT,
        [
            sparkplug("NBIRTH", T0, {1: b"bdSeq", 4: 4, 11: 3}, device=""),
            sparkplug(
                "DBIRTH", T0, {1: b"LT101", 2: 1, 4: 10, 13: 3.5}, {1: b"P101", 2: 2, 4: 11, 14: 1}
            ),
            sparkplug("DDATA", T0 + 1, {2: 1, 13: 3.25}),
            sparkplug("DDATA", T0 + 2, {2: 1, 13: -4.0}, {2: 2, 14: 0}),
        ],
    ),
}
