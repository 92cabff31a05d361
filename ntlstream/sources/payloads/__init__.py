"""Payload formats. Avro and Sparkplug need an extra, so they are imported only when used."""

from collections.abc import Collection
from pathlib import Path

from ntlstream.config.inputs import TERMS, SourceSettings
from ntlstream.errors import UserError
from ntlstream.sources.payloads.cache import DiskCache
from ntlstream.sources.payloads.changes import parse_changes
from ntlstream.sources.payloads.gateway_names import GatewayNames
from ntlstream.sources.payloads.influx import Influx
from ntlstream.sources.payloads.mapper import Mapper
from ntlstream.sources.payloads.message import Parser
from ntlstream.sources.payloads.topics import BareValue, NamedByTopic


def parser_for(
    source: SourceSettings,
    state_dir: Path,
    read_only: bool = False,
    names_in_use: Collection[str] = (),
) -> Parser:
    """The format's parser, which all partitions share. `read_only` keeps it from writing.

    Where a tag could have several names, it gets the one in `names_in_use`.
    """
    if source.opcua:
        return parse_changes
    payload = source.payload
    if payload.format == "value":
        return BareValue(payload)
    parser = _of_format(source, DiskCache(state_dir / payload.format, read_only), names_in_use)
    return NamedByTopic(parser) if payload.names == "topic" else parser


def _of_format(source: SourceSettings, cache: DiskCache, names_in_use: Collection[str]) -> Parser:
    payload = source.payload
    try:
        if payload.format == "avro":
            from ntlstream.sources.payloads.avro import Avro

            return Avro(payload, cache)
        if payload.format == "sparkplug":
            from ntlstream.sources.payloads.sparkplug import Sparkplug

            return Sparkplug(payload, cache, TERMS[source.type].rebirth)
    except ModuleNotFoundError:
        raise UserError(
            f"source.payload: {payload.format} needs an extra. "
            f"Install ntlstream[{payload.format}] in the same way as ntlstream."
        ) from None
    kind = Influx if payload.format == "influx" else Mapper
    return kind(payload, GatewayNames(cache, names_in_use))
