"""Payload formats. Avro and Sparkplug need an extra, so they are imported only when used."""

from collections.abc import Collection
from pathlib import Path

from ntlstream.config.inputs import PayloadSettings
from ntlstream.errors import UserError
from ntlstream.sources.payloads.cache import DiskCache
from ntlstream.sources.payloads.gateway_names import GatewayNames
from ntlstream.sources.payloads.influx import Influx
from ntlstream.sources.payloads.mapper import Mapper
from ntlstream.sources.payloads.message import Parser


def parser_for(
    payload: PayloadSettings,
    state_dir: Path,
    read_only: bool = False,
    names_in_use: Collection[str] = (),
) -> Parser:
    """The format's parser, which all partitions share. `read_only` keeps it from writing.

    Where a tag could have several names, it gets the one in `names_in_use`.
    """
    cache = DiskCache(state_dir / payload.format, read_only)
    try:
        if payload.format == "avro":
            from ntlstream.sources.payloads.avro import Avro

            return Avro(payload, cache)
        if payload.format == "sparkplug":
            from ntlstream.sources.payloads.sparkplug import Sparkplug

            return Sparkplug(payload, cache)
    except ModuleNotFoundError:
        raise UserError(
            f"source.payload: {payload.format} needs an extra. "
            f"Install ntlstream[{payload.format}] in the same way as ntlstream."
        ) from None
    kind = Influx if payload.format == "influx" else Mapper
    return kind(payload, GatewayNames(cache, names_in_use))
