"""What particular gateways wrap their JSON in, and where they say who sent it."""

from functools import lru_cache
from typing import Any

import msgspec

from ntlstream.sources.payloads.message import Prefixes, RawMessage

MAX_PREFIX = 300  # longer than any tag's name

_Object = dict[str, Any]


def unwrapped(document: Any) -> Any:
    """Kafka Connect puts a message beside its schema, unless `schemas.enable` is turned off."""
    wrapped = isinstance(document, dict) and document.keys() == {"schema", "payload"}
    return document["payload"] if wrapped else document


def telegraf_prefixes(item: _Object) -> Prefixes:
    """The measurement, and then its tags' values in the order of their keys."""
    tags, name = item.get("tags"), item.get("name")
    series = with_host = f"{name}." if isinstance(name, str) else ""
    host = ""
    for key, value in sorted(tags.items()) if isinstance(tags, dict) else ():
        if key != "Quality" and isinstance(value, str):
            with_host += f"{value}."
            if key == "host":
                host = value
            else:
                series += f"{value}."
    return Prefixes(series[:MAX_PREFIX], host[:MAX_PREFIX], with_host[:MAX_PREFIX])


def opc_prefixes(item: _Object, envelope: _Object) -> Prefixes:
    """A data set's writer, or in Samples mode the server. A publisher's id may be its host name."""
    server = _text(item.get("EndpointUrl")).rpartition("://")[2].rstrip("/")
    writer = _text(item.get("DataSetWriterName")) or _text(item.get("DataSetWriterId"))
    host = _prefix(_text(envelope.get("PublisherId")), _text(envelope.get("DataSetWriterGroup")))
    series = _prefix(server if "NodeId" in item else writer)
    return Prefixes(series, host, host + series, optional_series=True)


def sample_as_data_set(item: _Object, short: bool) -> _Object:
    """OPC Publisher's Samples mode sends one node a message. Only a node's id is unique."""
    node = (short and _text(item.get("DisplayName"))) or _text(item.get("NodeId"))
    return item | {"Payload": {node: item["Value"]}} if node and "Value" in item else item


def plc4x_prefixes(message: RawMessage) -> Prefixes:
    """One job may read several machines, and only the message's key says which."""
    series = _source_in((message.key or b"")[:4096])
    return Prefixes(series, "", series, optional_series=True)


@lru_cache(256)
def _source_in(key: bytes) -> str:
    try:
        return _prefix(_text(unwrapped(msgspec.json.decode(key))["sourceName"]))
    except (ValueError, KeyError, TypeError, RecursionError):
        return ""


def _text(value: object) -> str:
    return str(value) if type(value) in (str, int) else ""


def _prefix(*parts: str) -> str:
    return "".join(f"{part}." for part in parts if part)[:MAX_PREFIX]
