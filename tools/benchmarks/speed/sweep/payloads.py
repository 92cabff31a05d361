"""Each payload format, from a poll's messages to readings, beside parsing those messages alone."""

import io
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, get_args

import fastavro

from ntlstream.config.inputs import Format
from ntlstream.config.schema import Config
from ntlstream.sources.intake import Intake
from ntlstream.sources.payloads.cache import DiskCache
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.sources.payloads.sparkplug_metrics import payload_class
from ntlstream.sources.source import StoredState
from ntlstream.times import MILLISECOND, format_instant
from tools.benchmarks.speed.bench import Bench
from tools.benchmarks.speed.sweep.case import Case, Cost, plant, seconds

ROWS = 200
REGISTRY = "http://127.0.0.1:9"  # never asked, as its schema is in the plant's cache

Row = dict[str, float]
Sender = Callable[[int, Row], list[RawMessage]]  # takes milliseconds


def _json(document: object, key: str = "") -> RawMessage:
    return RawMessage(json.dumps(document).encode(), key.encode() or None)


def _iso(at: int) -> str:
    return format_instant(at * MILLISECOND)


def _flat(at: int, row: Row) -> list[RawMessage]:
    return [_json({"time": _iso(at), **row})]


def _changing(at: int, row: Row) -> list[RawMessage]:
    """A fifth of the tags are missing from each message, and a state is a word."""
    some = {tag: value for n, (tag, value) in enumerate(row.items()) if (at // 10_000 + n) % 5}
    return [_json({"time": _iso(at), "mode": "running", **some})]


def _readings(at: int, row: Row) -> list[RawMessage]:
    return [
        _json({"tag": tag, "value": value, "time": _iso(at + n), "quality": "Good"})
        for n, (tag, value) in enumerate(row.items())
    ]


def _umh(at: int, row: Row) -> list[RawMessage]:
    return [
        _json({"value": value, "timestamp_ms": at}, f"umh.v1.aqua._historian.{tag}")
        for tag, value in row.items()
    ]


def _values(at: int, row: Row) -> list[RawMessage]:
    return [RawMessage(b"%r" % value, f"aqua/{tag}".encode(), at) for tag, value in row.items()]


def _kepware(at: int, row: Row) -> list[RawMessage]:
    values = [{"id": f"PLC1.{tag}", "v": value, "q": True, "t": at} for tag, value in row.items()]
    return [_json({"timestamp": at, "values": values})]


def _opc(at: int, row: Row) -> list[RawMessage]:
    payload = {tag: {"Value": value, "SourceTimestamp": _iso(at)} for tag, value in row.items()}
    item = {"DataSetWriterId": "line", "Timestamp": _iso(at), "Payload": payload}
    return [_json({"PublisherId": "edge", "MessageType": "ua-data", "Messages": [item]})]


def _telegraf(at: int, row: Row) -> list[RawMessage]:
    return [_json({"name": "plc", "tags": {"host": "edge"}, "fields": row, "timestamp": at})]


def _plc4x(at: int, row: Row) -> list[RawMessage]:
    return [_json({"tags": row, "timestamp": at}, '{"sourceName": "plc", "jobName": "all"}')]


def _influx(at: int, row: Row) -> list[RawMessage]:
    fields = ",".join(f"{tag}={value}" for tag, value in row.items())
    return [RawMessage(f"plc,host=edge {fields} {at}000000".encode())]


def _influx_fields(line: bytes) -> Row:
    """With no heed of escapes, strings or integers."""
    pairs = (field.split("=") for field in line.decode().split(" ")[1].split(","))
    return {name: float(value) for name, value in pairs}


class _Avro:
    def __init__(self) -> None:
        stamp = {"name": "time", "type": {"type": "long", "logicalType": "timestamp-millis"}}
        tags = [{"name": tag, "type": ["null", "double"]} for tag in plant(ROWS).tags]
        self.written = {"type": "record", "name": "Row", "fields": [stamp, *tags]}
        self._schema = fastavro.parse_schema(self.written)

    def send(self, at: int, row: Row) -> list[RawMessage]:
        fastavro.schemaless_writer(body := io.BytesIO(), self._schema, {"time": at, **row})
        return [RawMessage(bytes(5) + body.getvalue())]

    def parse(self, message: bytes) -> object:
        return fastavro.schemaless_reader(io.BytesIO(message[5:]), self._schema, None)


class _Sparkplug:
    def __init__(self) -> None:
        self._class, self._born = payload_class(), int(plant(ROWS).time[0]) // MILLISECOND

    def send(self, at: int, row: Row) -> list[RawMessage]:
        payload, birth = self._class(timestamp=at), at == self._born
        for alias, (tag, value) in enumerate(row.items(), 1):
            named = {"name": tag.encode(), "datatype": 10} if birth else {}
            payload.metrics.add(alias=alias, timestamp=at, double_value=value, **named)
        topic = f"spBv1.0/aqua/{'NBIRTH' if birth else 'NDATA'}/edge"
        return [RawMessage(payload.SerializeToString(), topic.encode())]

    def parse(self, message: bytes) -> object:
        metrics = self._class.FromString(message).metrics
        return [(each.alias, each.timestamp, each.double_value) for each in metrics]


def cases(bench: Bench) -> Iterator[Case]:
    state, avro, sparkplug = bench.folder(), _Avro(), _Sparkplug()
    answer = json.dumps({"schema": json.dumps(avro.written)}).encode()
    DiskCache(state / "avro", read_only=False).save(f"{REGISTRY} 0", answer)
    loads = "json.loads", json.loads
    formats: dict[str, tuple[Sender, str, Callable[[bytes], object]]] = {
        "json": (_flat, *loads),
        "json, a message a poll": (_flat, *loads),
        "json, changing names": (_changing, *loads),
        "reading": (_readings, *loads),
        "umh": (_umh, *loads),
        "value": (_values, *loads),
        "kepware": (_kepware, *loads),
        "opc-publisher": (_opc, *loads),
        "telegraf": (_telegraf, *loads),
        "plc4x": (_plc4x, *loads),
        "influx": (_influx, "str.split", _influx_fields),
        "avro": (avro.send, "fastavro", avro.parse),
        "sparkplug": (sparkplug.send, "protobuf", sparkplug.parse),
    }
    for name, (send, reference, parse) in formats.items():
        cost = partial(_cost, name, send, parse, state)
        yield Case(f"payload {name}", ROWS, "rows", cost, reference)
    for name in set(get_args(Format)) - formats.keys():
        yield Case(f"payload {name}")


def _cost(
    name: str, send: Sender, parse: Callable[[bytes], object], state: Path, rows: int
) -> Cost:
    recording = plant(rows)
    messages = [
        message
        for at, row in zip(recording.time.tolist(), recording.values.tolist(), strict=True)
        for message in send(at // MILLISECOND, dict(zip(recording.tags, row, strict=True)))
    ]
    size = 1 if name.endswith("a poll") else len(messages) // rows * 50
    polls = [{"t/0": messages[at : at + size]} for at in range(0, len(messages), size)]
    source: dict[str, Any] = {
        "kafka": {"bootstrap_servers": "127.0.0.1:9", "topics": "t"},
        "payload": {"format": name.partition(",")[0], "registry": {"url": REGISTRY}},
    }
    config = Config.model_validate(
        {"plant": "p", "period": "10s", "state_dir": state, "source": source}
    )

    def decode() -> None:
        intake, count = Intake(config, StoredState({})), 0
        intake.expect(["t/0"])
        for poll in polls:
            readings, rejections = intake.decode(poll)
            assert not rejections, rejections
            count += len(readings[0].time)
        assert count > 0.8 * recording.values.size

    def only_parse() -> None:
        for message in messages:
            parse(message.value)

    return Cost(seconds(decode), seconds(only_parse))
