"""The API's description in OpenAPI 3.1, made from the routes' types."""

import inspect
import re
from importlib.metadata import version
from typing import Any

import msgspec
from aiohttp import web

from ntlstream.console.api.routing import ROUTES, Csv, Failure, Route, daemon_route

_PLACEHOLDER = re.compile(r"\{(\w+)(?::[^{}]*(?:\{[^{}]*\})?)?\}")  # {name} or {name:pattern}


@daemon_route("GET", "/openapi.json")
async def schema(_: web.Request) -> dict[str, Any]:
    """This description."""
    kinds = [Failure, *(kind for route in ROUTES for kind in (route.answer, route.body) if kind)]
    kinds = [kind for kind in kinds if kind is not Csv]
    schemas, components = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    content = {
        kind: {"application/json": {"schema": each}}
        for kind, each in zip(kinds, schemas, strict=True)
    }
    content[Csv] = {"text/csv": {"schema": {"type": "string"}}}
    paths: dict[str, dict[str, Any]] = {}
    for route in ROUTES:
        path = _PLACEHOLDER.sub(r"{\1}", route.path)
        paths.setdefault(path, {})[route.method.lower()] = _operation(route, content)
    return {
        "openapi": "3.1.0",
        "info": {"title": "ntlstream", "version": version("ntlstream")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, content: dict[Any, Any]) -> dict[str, Any]:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in _PLACEHOLDER.findall(route.path)
    ]
    for name, (kind, default) in route.query.items():
        required = default is inspect.Parameter.empty
        shape = msgspec.json.schema(kind) | ({} if required else {"default": default})
        parameters.append({"name": name, "in": "query", "required": required, "schema": shape})
    body = {"requestBody": {"required": True, "content": content[route.body]}} if route.body else {}
    return {
        "description": route.about,
        "parameters": parameters,
        **body,
        "responses": {
            "200": {"description": "Done", "content": content[route.answer]},
            "default": {"description": "Refused or failed", "content": content[Failure]},
        },
    }
