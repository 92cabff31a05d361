"""POSTs an alert as JSON, signed if there is a secret."""

import hmac
import time

import msgspec
from pydantic import SecretStr

from ntlstream.notify.channel import Answer, Channel
from ntlstream.notify.post import Endpoint
from ntlstream.notify.render import Renderer
from ntlstream.store.outbox import Notice


class Webhook(Channel):
    def __init__(self, url: str, secret: SecretStr | None, renderer: Renderer) -> None:
        self._endpoint = Endpoint(url)
        self._secret = secret
        self._renderer = renderer

    async def send(self, notice: Notice) -> Answer:
        body, headers = msgspec.json.encode(self._renderer.to_json(notice)), {}
        if self._secret:
            stamp, key = str(int(time.time())), self._secret.get_secret_value().encode()
            digest = hmac.digest(key, f"{stamp}.".encode() + body, "sha256").hex()
            headers = {"Ntlstream-Timestamp": stamp, "Ntlstream-Signature": f"sha256={digest}"}
        return await self._endpoint.post(body, headers)
