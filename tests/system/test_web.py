"""Each kind of outgoing request, through a real proxy."""

import asyncio
import ssl
from types import SimpleNamespace

import pytest

from ntlstream.daemon.health.heartbeat import send_heartbeats
from ntlstream.notify.post import Endpoint
from ntlstream.system.web import WebError, fetch, proxy_for
from tests.clocks import HastyClock
from tests.notify.delivery import deliver, plant, queue, until
from tests.stored import firing


@pytest.fixture
def proxied(proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    return proxy


@pytest.mark.parametrize(
    ("variables", "url", "expected"),
    [
        ({}, "https://a.test/", None),
        ({"HTTPS_PROXY": "http://p.test:1"}, "https://a.test/", "http://p.test:1"),
        ({"HTTPS_PROXY": "http://p.test:1"}, "http://a.test/", None),
        ({"http_proxy": "p.test:1"}, "http://a.test/", "http://p.test:1"),
        ({"ALL_PROXY": "p.test:1"}, "https://a.test/", "http://p.test:1"),
        ({"ALL_PROXY": "p.test:1", "NO_PROXY": "b.test, .a.test"}, "http://x.a.test/", None),
        ({"ALL_PROXY": "p.test:1", "no_proxy": "192.0.2.0/24"}, "http://192.0.2.7/", None),
        ({"ALL_PROXY": "p.test:1"}, "http://127.0.0.1:9093/", None),
        ({"ALL_PROXY": "socks5://p.test:1"}, "http://localhost:9093/", None),
    ],
)
def test_the_usual_variables_choose_the_proxy(monkeypatch, variables, url, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert proxy_for(url) == expected


@pytest.mark.parametrize(
    "value", ["socks5://a:horse@p.test:1", "http://a:horse@p.test:x", "http://"]
)
def test_a_proxy_that_cannot_be_used_is_an_error_that_does_not_quote_it(monkeypatch, value):
    monkeypatch.setenv("HTTPS_PROXY", value)
    with pytest.raises(WebError, match="NO_PROXY") as error:
        proxy_for("https://a.test/")
    assert "horse" not in str(error.value)


@pytest.mark.parametrize(
    "kind", ["webhook", "slack", "teams", "pagerduty", "alertmanager", "apprise"]
)
async def test_every_http_channel_takes_the_proxy(proxied, receiver, tmp_path, kind):
    url = receiver.url.replace("http", "json") if kind == "apprise" else receiver.url
    more = {"routing_key": "k"} if kind == "pagerduty" else {}
    config = plant(tmp_path, {"ops": {"type": kind, "url": url, **more}})
    queue(config, firing())
    await deliver(config)
    assert receiver.accepted
    assert set(proxied.passed) == {("POST", f"127.0.0.1:{receiver.server_port}")}


async def test_the_heartbeat_takes_the_proxy(proxied, receiver, intake):
    health = SimpleNamespace(reporting=True, status=lambda: "ok")
    beating = asyncio.create_task(send_heartbeats(intake, receiver.url, health, HastyClock()))
    await until(lambda: receiver.accepted, "a heartbeat")
    beating.cancel()
    assert proxied.passed[0] == ("POST", f"127.0.0.1:{receiver.server_port}")


async def test_a_host_under_no_proxy_is_reached_directly(proxied, receiver, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert (await Endpoint(receiver.url).post({})).outcome == "accepted"
    assert proxied.passed == []


def test_https_is_tunnelled_and_its_certificate_is_still_checked(proxied, receiver, certificates):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(
        certificates / "broker.pem", certificates / "broker.key", "correct-horse"
    )
    receiver.socket = context.wrap_socket(receiver.socket, server_side=True)
    url = receiver.url.replace("http", "https")
    assert "not trusted" in asyncio.run(Endpoint(url).post({})).cause
    with pytest.raises(WebError, match="SSLCertVerificationError, through the proxy"):
        fetch(url, None, None, b"{}")
    fetch(url, certificates / "broker.pem", None, b'{"a": 1}')
    ((_, headers, body),) = receiver.requests
    assert (body, headers["Proxy-Authorization"]) == ({"a": 1}, None)
    assert proxied.passed == [("CONNECT", f"127.0.0.1:{receiver.server_port}")] * 3


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_proxy_that_refuses_its_login_loses_no_notice(proxy, receiver, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", proxy.url.replace("proxy-horse", "wrong-horse"))
    answer = await Endpoint(receiver.url.replace("http", scheme)).post(b"")
    assert (answer.outcome, answer.cause) == ("retry", "HTTP 407, through the proxy")
