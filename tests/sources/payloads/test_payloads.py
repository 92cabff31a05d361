"""The formats that keep something on disk."""

import base64
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from ntlstream.errors import UserError
from tests.exports import assert_same
from tests.messages import (
    SCHEMA,
    SHAPES,
    T0,
    TRUTH,
    avro,
    decoded,
    field,
    settings,
    sparkplug,
)

RECORDS = [avro({"time": 1000 * t, "LT101": level, "P101": pump}) for t, level, pump in TRUTH]
BIRTH = sparkplug("DBIRTH", T0, {1: b"a", 2: 1, 4: 2, 10: 5}, {1: b"b", 2: 2, 4: 10, 13: 1.0})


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
    rows, rejections = decoded(
        config, [unknown, RECORDS[0]._replace(value=b"\0\0\0\0\7\1"), *RECORDS]
    )
    assert_same(rows, expected)
    assert [item.count for item in rejections] == [1, 1]
    registry.shutdown()
    registry.server_close()
    assert_same(decoded(config, RECORDS)[0], expected)


def test_a_registry_that_refuses_loses_no_message_and_shows_no_secret(registry, tmp_path):
    with pytest.raises(UserError, match="it answers 401") as error:
        decoded(avro_settings(registry, tmp_path, "wrong-horse"), RECORDS)
    assert "horse" not in str(error.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "ntlstream.sources.payloads.avro", raising=False)
    monkeypatch.setitem(sys.modules, "fastavro", None)
    with pytest.raises(UserError, match=r"ntlstream\[avro\]"):
        decoded(settings({"format": "avro", "registry": {"url": "http://127.0.0.1:1"}}), [])


def test_aliases_outlive_a_restart_and_a_rebirth(tmp_path):
    config = settings("sparkplug", state_dir=tmp_path)
    early, late = (sparkplug("DDATA", second, {2: 1, 10: 0xFFFE}) for second in (T0 + 1, T0 + 9))
    assert "before its birth" in decoded(config, [early])[1][0].detail
    decoded(config, [BIRTH, sparkplug("DBIRTH", T0 + 5, {1: b"b", 2: 1, 4: 6, 10: 0})])
    rows, _ = decoded(config, [early, late])
    assert rows.tags == ("aqua/edge/plc/a", "aqua/edge/plc/b")
    assert rows.values[-1].tolist() == [-2, 0xFFFE]  # Int16, then UInt16


@pytest.mark.parametrize(
    ("news", "last"),
    [
        (sparkplug("NDEATH", T0 - 500, {1: b"bdSeq", 11: 3}, device=""), [np.nan, np.nan]),
        (sparkplug("DDEATH", T0 + 1), [np.nan, np.nan]),
        (sparkplug("DDATA", T0 + 1, {2: 1, 7: 1}), [np.nan, 1]),
        (
            sparkplug(
                "DDATA", T0 + 1, {2: 1, 10: 6, 9: field(1, b"Quality") + field(2, field(3, 500))}
            ),
            [np.nan, 1],
        ),
    ],
)
def test_a_death_a_null_or_a_stale_code_ends_a_value(tmp_path, news, last):
    rows, _ = decoded(settings("sparkplug", state_dir=tmp_path), [BIRTH, news])
    np.testing.assert_array_equal(rows.values, [[5, 1], last])


def test_a_death_counts_when_it_was_announced_and_only_for_its_own_connection(tmp_path):
    def of_node(kind, session):
        return sparkplug(kind, T0, {1: b"bdSeq", 11: session}, device="")

    sent = [
        (0, of_node("NBIRTH", 4)),
        (0, BIRTH),
        (2, of_node("NDEATH", 3)),
        (90, of_node("NDEATH", 4)),
    ]
    messages = [message._replace(timestamp=1000 * (T0 + 7 + second)) for second, message in sent]
    rows, _ = decoded(settings("sparkplug", state_dir=tmp_path), messages)
    np.testing.assert_array_equal(rows.values[:, 0], [5] * 90 + [np.nan])
