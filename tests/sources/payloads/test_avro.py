"""Avro, with a schema registry on loopback."""

import base64
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ntlstream.errors import UserError
from ntlstream.sources.payloads.message import RawMessage
from tests.exports import assert_same
from tests.messages import (
    SCHEMA,
    SHAPES,
    TRUTH,
    avro,
    decoded,
    settings,
)

RECORDS = [avro({"time": 1000 * t, "LT101": level, "P101": pump}) for t, level, pump in TRUTH]


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"me:horse").decode():
            status, body = 401, {}
        elif self.path == "/schemas/ids/7":
            status, body = 200, {"schema": json.dumps(SCHEMA)}
        else:
            status, body = 404, {"error_code": 40403}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def registry():
    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def avro_settings(registry, folder, password="horse"):
    url = f"http://127.0.0.1:{registry.server_port}"
    login = {"url": url, "username": "me", "password": password}
    return settings({"format": "avro", "registry": login}, state_dir=folder)


def test_avro_gives_the_rows_of_json_and_outlives_its_registry(registry, tmp_path):
    config, (expected, _) = (
        avro_settings(registry, tmp_path),
        decoded(settings("json"), SHAPES["json"][1]),
    )
    unknown = avro({"time": 0, "LT101": None, "P101": True}, schema_id=8)
    rows, rejections = decoded(config, [unknown, RawMessage(b"\0\0\0\0\7\1"), *RECORDS])
    assert_same(rows, expected)
    assert [item.count for item in rejections] == [1, 1]
    registry.shutdown()
    registry.server_close()
    assert_same(decoded(config, RECORDS)[0], expected)


def test_a_registry_that_refuses_loses_no_message_and_shows_no_secret(registry, tmp_path):
    with pytest.raises(UserError, match="it answers 401") as error:
        decoded(avro_settings(registry, tmp_path, "wrong-horse"), RECORDS)
    assert "horse" not in str(error.value)


def test_the_registry_is_asked_through_the_proxy(registry, proxy, tmp_path, monkeypatch):
    monkeypatch.setenv("http_proxy", proxy.url)
    assert len(decoded(avro_settings(registry, tmp_path), RECORDS)[0]) == 3
    assert proxy.passed == [("GET", f"127.0.0.1:{registry.server_port}")]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "ntlstream.sources.payloads.avro", raising=False)
    monkeypatch.setitem(sys.modules, "fastavro", None)
    with pytest.raises(UserError, match=r"ntlstream\[avro\]"):
        decoded(settings({"format": "avro", "registry": {"url": "http://127.0.0.1:1"}}), [])
