"""Confluent's framing of Avro: a zero byte, the schema's id in four bytes, then the record."""

import base64
import io
import json
import ssl
from collections.abc import Iterator
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import fastavro

from ntlstream.config.inputs import PayloadSettings
from ntlstream.errors import UserError
from ntlstream.sources.payloads.cache import DiskCache
from ntlstream.sources.payloads.mapper import Mapper
from ntlstream.sources.payloads.message import Group, RawMessage, UnreadableError

TIMEOUT_SECONDS = 5
MAX_SCHEMA_BYTES = 4 << 20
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
        try:
            request = Request(f"{self._url}/schemas/ids/{number}")
            if registry.username:
                password = registry.password.get_secret_value() if registry.password else ""
                login = base64.b64encode(f"{registry.username}:{password}".encode()).decode()
                request.add_unredirected_header("Authorization", f"Basic {login}")
            context = ssl.create_default_context(cafile=registry.ca_file)
            with urlopen(request, timeout=TIMEOUT_SECONDS, context=context) as response:
                answer: bytes = response.read(MAX_SCHEMA_BYTES)
            if "schema" in json.loads(answer):
                return answer
            cause = "it answers with no schema"
        except HTTPError as error:
            with error:
                if error.code == 404 and b"40403" in error.read(1000):  # "schema not found"
                    return None
            cause = f"it answers {error.code}"
        except (OSError, HTTPException, ValueError, TypeError) as error:
            cause = type(getattr(error, "reason", error)).__name__
        raise UserError(
            f"Cannot get schema {number} from the registry ({cause}). "
            "Check that it is up, and source.payload.registry."
        )


def _parsed(answer: bytes) -> Any:
    try:
        return fastavro.parse_schema(json.loads(json.loads(answer)["schema"]))
    except Exception:  # Protobuf and JSON schemas, and references to other schemas
        return None
