import hashlib
import hmac
import json
import socket
import time
from dataclasses import replace
from datetime import UTC
from email.utils import formatdate

import pytest
from pydantic import SecretStr

from ntlstream.notify.channel import Answer
from ntlstream.notify.channels.webhook import Webhook
from ntlstream.notify.post import Endpoint
from ntlstream.notify.render import Renderer
from ntlstream.store.outbox import Notice
from tests.stored import firing


async def send(url, alert=None, secret=None):
    return await Webhook(url, secret, Renderer("http://console", UTC)).send(
        Notice.of(alert or firing())
    )


async def test_the_body_is_the_alert_with_a_delivery_key(receiver):
    alert = replace(firing(tag='"}\n<script>é'), revision=3)
    assert await send(receiver.url, alert) == Answer("accepted")
    ((_, headers, body),) = receiver.requests
    assert headers["Content-Type"] == "application/json"
    assert body == alert.to_json() | {
        "similar": None,
        "delivery_key": "a1-3",
        "event": "firing",
        "new": [],
        "title": "intake: abnormal since 2026-03-02 00:00:00 UTC (alert a1)",
        "url": "http://console/plants/intake/alerts/a1",
    }


async def test_the_signature_covers_the_time_and_the_body(receiver):
    await send(receiver.url, secret=SecretStr("shared"))
    ((_, headers, body),) = receiver.requests
    signed = f"{headers['Ntlstream-Timestamp']}.{json.dumps(body, separators=(',', ':'))}"
    expected = hmac.new(b"shared", signed.encode(), hashlib.sha256).hexdigest()
    assert headers["Ntlstream-Signature"] == f"sha256={expected}"


async def test_a_signed_address_and_its_password_arrive_as_written(receiver):
    query = "?sp=%2Ftriggers%2Fmanual&sig=a%2Bb%3D"
    await send(receiver.url.replace("//", "//ops:p%40ss@") + query)
    ((path, headers, _),) = receiver.requests
    assert path.endswith(query)
    assert headers["Authorization"] == "Basic b3BzOnBAc3M="  # ops:p@ss


@pytest.mark.parametrize(
    ("outcome", "statuses"),
    [("accepted", [200, 202, 204]), ("retry", [408, 429, 500, 503]), ("rejected", [400, 404, 410])],
)
async def test_the_status_decides_the_answer(receiver, outcome, statuses):
    for receiver.status in statuses:
        assert (await send(receiver.url)).outcome == outcome


async def test_retry_after_is_seconds_or_a_date(receiver):
    in_an_hour = formatdate(time.time() + 3600, usegmt=True)
    receiver.script = [(429, {"Retry-After": value}) for value in ("17", in_an_hour, "soon")]
    delays = [(await send(receiver.url)).retry_after for _ in range(3)]
    assert delays == [17, pytest.approx(3600, abs=120), 0]


async def test_a_redirect_is_not_followed(receiver, new_receiver):
    elsewhere = new_receiver()
    receiver.script = [(307, {"Location": elsewhere.url})]
    answer = await send(receiver.url)
    assert answer.outcome == "rejected"
    assert "redirect" in answer.cause
    assert elsewhere.requests == []


async def test_network_trouble_is_retried_and_named_without_the_address(receiver):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        answer = await send(f"http://127.0.0.1:{deaf.getsockname()[1]}/secret")
    assert answer == Answer("retry", "Connection refused")

    answer = await send(receiver.url.replace("http:", "https:"))
    assert answer == Answer("retry", "the TLS handshake failed")

    receiver.answering.clear()
    answer = await Endpoint(receiver.url, timeout=0.1).post({})
    assert answer == Answer("retry", "no answer within 0.1s")
