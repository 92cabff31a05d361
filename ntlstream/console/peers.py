"""Asks the group's other workers about their plants, so that any one console serves them all."""

import asyncio
from collections.abc import Iterable

import aiohttp
import msgspec
from aiohttp import web
from yarl import URL

from ntlstream.console.access import CALLER
from ntlstream.store.answers import Overview

FORWARDED = "Ntlstream-Forwarded"  # a request with this header is not forwarded again


class Peers:
    def __init__(self, token: str) -> None:
        self._headers = {"Authorization": f"Bearer {token}", FORWARDED: "1"}

    async def forward(self, request: web.Request, address: str) -> web.Response | None:
        """The request must have passed the access check. None if the worker does not answer."""
        url, seconds = address + request.raw_path, 110 if request.method == "POST" else 15
        # The owner checks a person's token for itself, so no header has to be believed.
        own = {"Authorization": request.headers["Authorization"]} if request[CALLER].holder else {}
        if answer := await self._ask(request.method, url, await request.read(), seconds, own):
            return web.Response(status=answer[0], body=answer[1], content_type=answer[2])
        return None

    async def overviews(self, addresses: Iterable[str]) -> dict[str, Overview]:
        asked = (self._ask("GET", f"{address}/api/plants", b"", 5, {}) for address in addresses)
        return {
            seen["plant"]: seen
            for answer in await asyncio.gather(*asked)
            if answer and answer[0] == 200
            for seen in msgspec.json.decode(answer[1])
        }

    async def _ask(
        self, method: str, url: str, body: bytes, seconds: float, headers: dict[str, str]
    ) -> tuple[int, bytes, str] | None:
        try:
            async with aiohttp.request(
                method,
                URL(url, encoded=True),
                data=body or None,
                headers=self._headers | headers,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=seconds, connect=3),
            ) as response:
                kind = response.content_type
                ours = kind in ("application/json", "text/csv")
                return (response.status, await response.read(), kind) if ours else None
        except (aiohttp.ClientError, TimeoutError):
            return None
