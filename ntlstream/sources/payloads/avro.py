"""Confluent's framing of Avro: a zero byte, the schema's id in four bytes, then the record."""

import io
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import fastavro

from ntlstream.config.inputs import PayloadSettings
from ntlstream.errors import UserError
from ntlstream.sources.payloads.cache import DiskCache
from ntlstream.sources.payloads.mapper import Mapper
from ntlstream.sources.payloads.message import Group, RawMessage, UnreadableError
from ntlstream.system.web import WebError, fetch

MAX_SCHEMAS = 1_000


class Avro:
    """An unreachable registry raises `UserError`, so the message is retried and not rejected."""

    def __init__(self, payload: PayloadSettings, cache: DiskCache) -> None:
        assert payload.registry
        self._registry = payload.registry
        self._url = payload.registry.url.get_secret_value().rstrip("/")
        self._mapper = Mapper(payload)
        self._cache = cache
        self._schemas: dict[int, Any] = {}  # None where there is no usable one

    def __call__(self, message: RawMessage) -> Iterator[Group | UnreadableError]:
        if len(message.value) < 5 or message.value[0]:
            raise UnreadableError("the message is not Confluent Avro. Check source.payload")
        schema = self._schema(int.from_bytes(message.value[1:5]))
        try:
            record = fastavro.schemaless_reader(io.BytesIO(message.value[5:]), schema, None)
        except Exception:  # a damaged record raises whatever it trips over
            raise UnreadableError("the message does not fit its Avro schema") from None
        return self._mapper.groups(record, message)

    def _schema(self, number: int) -> Any:
        if number not in self._schemas:
            if len(self._schemas) >= MAX_SCHEMAS:
                self._schemas.clear()
            name = f"{self._url} {number}"
            kept = self._cache.load(name)
            answer = kept or self._fetch(number)
            schema = answer and _parsed(answer)
            if answer and schema and not kept:
                self._cache.save(name, answer)  # if this fails, the retry must save it again
            self._schemas[number] = schema
        if not self._schemas[number]:
            raise UnreadableError(
                "the registry has no self-contained Avro schema of the message's id. "
                "Check source.payload.registry"
            )
        return self._schemas[number]

    def _fetch(self, number: int) -> bytes | None:
        registry = self._registry
        password = registry.password.get_secret_value() if registry.password else ""
        login = (registry.username, password) if registry.username else None
        cause = "it answers with no schema"
        try:
            answer = fetch(f"{self._url}/schemas/ids/{number}", registry.ca_file, login)
            with suppress(ValueError, TypeError):
                if "schema" in json.loads(answer):
                    return answer
        except WebError as error:
            if b"40403" in error.body and error.status == 404:  # "schema not found"
                return None
            cause = str(error)
        raise UserError(
            f"Cannot get schema {number} from the registry ({cause}). "
            "Check that it is up, and source.payload.registry."
        )


def _parsed(answer: bytes) -> Any:
    try:
        return fastavro.parse_schema(json.loads(json.loads(answer)["schema"]))
    except Exception:  # Protobuf and JSON schemas, and references to other schemas
        return None
