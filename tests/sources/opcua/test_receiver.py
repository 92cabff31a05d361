"""The OPC UA source, `init` and `check`, against asyncua's server and node-opcua's."""

import math
import shutil
import ssl
import time
import uuid
from hashlib import sha256

import pytest
from asyncua import ua
from asyncua.client.ua_client import UaClient, UASocketProtocol
from click.testing import CliRunner

from ntlstream.cli.main import main
from ntlstream.config.load import load_config
from ntlstream.errors import UserError
from ntlstream.sources.opcua import receiver as opcua_receiver
from ntlstream.sources.sample import Listening
from ntlstream.stream.grid import Grid
from tests.commands import commands
from tests.inbox_reader import Reader
from tests.messages import T0
from tests.plant_servers import opcua_server
from tools.broker import free_port
from tools.sources.opcua import KINDS, PASSWORD

# For what is our own doing, whichever server it is.
on_one_server = pytest.mark.parametrize("server", ["asyncua"], indirect=True)


@pytest.fixture(scope="module", params=KINDS)
def server(request, tmp_path_factory):
    with opcua_server(request.param, tmp_path_factory.mktemp("opcua")) as server:
        yield server


@pytest.fixture(scope="module")
def identity(tmp_path_factory):
    """One client certificate for most tests, as making one takes a while."""
    folder = tmp_path_factory.mktemp("client")
    return {"cert_file": str(folder / "own.pem"), "key_file": str(folder / "own.key")}


@pytest.fixture(autouse=True)
def _only_reading(monkeypatch):
    sent, real = set(), UASocketProtocol._send_request

    def send(self, request, *more, **named):
        sent.add(type(request).__name__.removesuffix("Request"))
        return real(self, request, *more, **named)

    monkeypatch.setattr(UASocketProtocol, "_send_request", send)
    monkeypatch.setattr(Listening, "is_over", lambda self, began, enough: enough)
    yield
    assert sent <= {
        *("GetEndpoints", "OpenSecureChannel", "CloseSecureChannel", "CreateSession"),
        *("ActivateSession", "CloseSession", "Browse", "BrowseNext", "Read", "HistoryRead"),
        *("CreateSubscription", "CreateMonitoredItems", "Publish"),
    }


class Works:
    """A folder of the server's. Times are seconds after `origin`."""

    def __init__(self, server, identity, folder):
        self.server, self.name, self.origin = server, f"F{uuid.uuid4().hex[:8]}", T0
        self._folder = folder
        self.own = identity | {"url": server.url, "ca_file": str(server.certificate)}

    def add(self, second, history=False, **values):
        self.server.add(self.name, (1000 * (self.origin + second), values), history)

    def write(self, seconds, **values_of):
        rows = [
            (1000 * (self.origin + n), {t: of(n) for t, of in values_of.items()}) for n in seconds
        ]
        self.server.write(self.name, rows)

    def reader(self, settings=(), **more):
        own = self.own | ({} if "nodes" in more else {"folder": self.name}) | more
        own = {name: value for name, value in own.items() if value is not None}
        self.current = Reader(self._folder, {"opcua": own, "lateness": "0s"}, **dict(settings))
        return self.current

    def started(self, reader):
        """Gives `a` its first change, which tells the source the plant's time."""
        reader.until(lambda: reader.batch.caught_up)
        self.write([1], a=float)
        reader.until_value("a", 1)

    def got(self, tag):
        readings = self.current.readings
        return [(at / 1000 - self.origin, value) for at, own, value in readings if own == tag]


@pytest.fixture
def works(server, identity, tmp_path):
    return Works(server, identity, tmp_path)


def test_listed_nodes_come_with_their_stamps_and_status(works):
    works.add(0, a=0, b=True, c=5, d="Running")
    nodes = {"a": f"ns=2;s={works.name}.a", "on": f"nsu=urn:plant;s={works.name}.b"}
    nodes["mode"] = f"ns=2;s={works.name}.d"
    with works.reader(nodes=nodes, username="ops", password=PASSWORD).open() as reader:
        works.write([1, 2, 3], a={1: 1, 2: None, 3: 3}.get)
        reader.until_value("a", 3)
    assert works.got("a") == [(0, 0), (1, 1), (2, -math.inf), (3, 3)]
    assert (works.got("on"), works.got("mode"), works.got("c")) == ([(0, 1)], [(0, 1)], [])


@on_one_server
def test_a_steady_value_with_an_old_stamp_is_held_while_the_subscription_lives(works, monkeypatch):
    monkeypatch.setattr(opcua_receiver, "FIRST_CHANGE_SECONDS", 0)
    works.add(0, a=7)
    began = time.time()
    with works.reader({"max_age": "1s"}).open() as reader:
        reader.until(lambda: len(reader.marks) >= 2 and reader.marks[-1][0] > 1000 * began + 3000)
    rows, rejections = Grid(reader.config).feed(reader.inputs)
    assert (set(rows.values[:, 0]), rejections) == ({7}, [])
    assert began <= rows.time[0] / 1e6 <= rows.time[-1] / 1e6 - 1


def test_an_outage_is_filled_from_history_in_pages_and_in_order(works):
    works.add(0, history=True, a=0, b=0, c=9)
    with works.reader(history="0s").open() as reader:
        works.started(reader)
    for start in range(2, 2402, 200):
        works.write(range(start, start + 200), a=float, b=lambda n: n // 100)
    reader.configure({"opcua": works.own | {"folder": works.name}, "lateness": "0s"})
    with reader.open():
        reader.until_value("a", 2401)
    assert works.got("a") == [(n, n) for n in range(2402)]
    assert sorted({value for _, value in works.got("b")}) == list(range(25))
    assert len({(stamp, tag) for stamp, tag, _ in reader.readings}) == len(reader.readings)
    stamps = [stamp for stamp, _, _ in reader.readings]
    assert (stamps, reader.losses, works.got("c")) == (sorted(stamps), [], [(0, 9)])


@on_one_server
def test_without_history_what_changed_meanwhile_is_missing_and_a_loss(works):
    works.add(0, history=True, a=0)
    works.add(0, b=0, steady=9)
    with works.reader().open() as reader:
        works.started(reader)
    works.write(range(2, 30), a=float, b=float)
    with reader.open():
        reader.until_value("b", 29)
    assert works.got("a") == [(n, n) for n in range(30)]
    assert works.got("b") == [(0, 0), (1, -math.inf), (29, 29)]
    assert works.got("steady") == [(0, 9)]
    (loss,) = reader.losses
    assert "no history of b from 2026-03-02 06:00:01 UTC to 2026-03-02 06:00:29 UTC" in loss


def test_a_queue_that_overflows_is_a_loss(works):
    works.add(0, a=0)
    with works.reader().open() as reader:
        works.started(reader)
        works.write(range(2, 3000), a=float)
        reader.until_value("a", 2999)
    assert len(reader.readings) < 3000
    assert "overflowed" in reader.losses[0]


def test_the_first_model_gets_the_history_that_it_needs(works):
    works.origin = int(time.time()) - 800
    works.add(-5000, history=True, a=-1, setpoint=4)
    works.add(-5000, name=3)
    works.write(range(0, 800, 2), a=float)
    with works.reader({"training": {"min_history": "400s"}}).open() as reader:
        reader.until_value("a", 798)
    begins = works.got("a")[0][0]
    assert 300 <= begins < 450
    assert dict(works.got("a")) == {n: n for n in range(int(begins), 800, 2)}
    assert (works.got("setpoint"), works.got("name")) == ([(begins, 4)], [(begins, 3)])


@pytest.mark.parametrize("removed", [True, False])
@on_one_server
def test_after_a_restore_history_gives_what_the_inbox_no_longer_has(works, removed):
    works.origin = int(time.time()) - 3000
    works.add(0, history=True, a=0)
    works.write(range(1, 10), a=float)
    with works.reader().open() as reader:
        reader.until_value("a", 9)
    if removed:
        shutil.rmtree(reader.config.state_dir)
    reader.positions = reader.positions | {"opcua": -1}
    reader.newest_tick, reader.readings = (works.origin + 5) * 10**6, []
    with reader.open():
        reader.until_value("a", 9)
    assert works.got("a") == [(n, n) for n in range(6, 10)]
    assert not reader.losses


@on_one_server
def test_a_node_that_is_gone_does_not_stop_the_others_and_is_found_again(works, monkeypatch):
    monkeypatch.setattr(opcua_receiver, "FIRST_SEARCH_SECONDS", 0.1)
    works.add(0, a=0, b=5)
    with works.reader().open() as reader:
        works.started(reader)
    nodes = [f"ns=2;s={works.name}.{tag}" for tag in "ac"]
    reader.configure({"opcua": works.own | {"nodes": nodes}})
    with reader.open():
        works.add(2, c=6)
        reader.until_value("c", 6)
    assert reader.values("b") == [5, -math.inf]


@pytest.mark.parametrize("server", ["node-opcua"], indirect=True)
def test_a_node_that_is_made_anew_while_it_is_followed_is_read_again(works, monkeypatch):
    """As when a PLC's program is loaded. The server reports nothing more of the old one."""
    monkeypatch.setattr(opcua_receiver, "FIRST_SEARCH_SECONDS", 0.1)
    works.origin = int(time.time())
    works.add(0, a=0, b=5)
    with works.reader().open() as reader:
        works.started(reader)
        works.server.remove(works.name, "b")
        works.add(2, b=6)
        reader.until_value("b", 6)
    assert reader.values("b") == [5, -math.inf, 6]


@on_one_server
def test_a_node_that_the_server_had_no_room_for_is_asked_for_again(works, monkeypatch):
    """As while a killed daemon's session still holds a PLC's few monitored items."""
    real, full = UaClient.create_monitored_items, ua.StatusCodes.BadTooManyMonitoredItems

    async def with_room_for_one(client, asked):
        monkeypatch.setattr(UaClient, "create_monitored_items", real)
        asked.ItemsToCreate.pop()
        return [*await real(client, asked), ua.MonitoredItemCreateResult(ua.StatusCode(full))]

    monkeypatch.setattr(UaClient, "create_monitored_items", with_room_for_one)
    monkeypatch.setattr(opcua_receiver, "FIRST_SEARCH_SECONDS", 0.1)
    works.add(0, a=0, b=5)
    with works.reader().open() as reader:
        works.started(reader)
        reader.until_value("b", 5)
    assert (reader.values("a"), reader.values("b")) == ([0, 1], [5])


def test_init_takes_names_units_and_descriptions_from_the_server(works, tmp_path):
    works.add(0, LT101=3.5, P101=True, Operator="Ann")
    options = ["--opcua", works.server.url, "--folder", works.name, "--out", tmp_path / "a.yaml"]
    result = CliRunner().invoke(main, ["init", *map(str, options)])
    digest = sha256(ssl.PEM_cert_to_DER_cert(works.server.certificate.read_text())).hexdigest()
    assert f"not trusted. If the server itself shows the SHA-256 {digest}" in result.stderr
    options += ["--set", f"source.opcua.fingerprint={digest}"]
    assert CliRunner().invoke(main, ["init", *map(str, options)]).exit_code == 0
    config = load_config(tmp_path / "a.yaml")
    assert (list(config.tags), config.by_exception) == (["LT101", "P101"], True)
    assert (config.tag("LT101").unit, config.tag("LT101").description) == ("m", "About LT101")
    assert "LT101 = 3.5" in commands(tmp_path / "a.yaml")("check")
    assert (tmp_path / "opcua-client.key").stat().st_mode & 0o077 == 0


def test_each_mistake_gets_one_clear_message(works, certificates):
    works.add(0, a=0)
    node = f"ns=2;s={works.name}"
    for change, said in [
        ({"url": f"opc.tcp://127.0.0.1:{free_port()}"}, "nothing listens there"),
        ({"ca_file": None, "fingerprint": "ab" * 32}, "not trusted"),
        ({"ca_file": str(certificates / "broker.pem")}, "not trusted"),
        ({"ca_file": "absent.pem"}, "source.opcua.ca_file"),
        ({"username": "ops", "password": "wrong-horse"}, "refuses the login"),
        ({"key_password": "wrong-horse"}, "key_password"),
        ({"nodes": [f"{node}.a", f"{node}.z", "ns=9;i=1"]}, f"no node {node}.z, ns=9;i=1"),
        ({"nodes": [node]}, "is no variable"),
        ({"folder": f"{works.name}/Line"}, 'no "Line" there, only a'),
    ]:
        error = commands(works.reader(**change).path)("check", status=1)
        assert (said in error, error.count("\n"), "horse" in error) == (True, 1, False), error
    with pytest.raises(UserError, match="no node"), works.reader(nodes=[f"{node}.z"]).open():
        pass


@pytest.mark.parametrize("security", ["none", "sign"])
@on_one_server
def test_less_security_must_be_asked_for(works, security):
    works.add(0, a=4)
    reader = works.reader(security=security, **({"ca_file": None} if security == "none" else {}))
    assert "a = 4" in commands(reader.path)("check")
