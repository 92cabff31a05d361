"""One real console, with a prepared plant's store behind it. Each test gets a fresh copy of that.

No daemon runs, so that a test can set the status. tests/end_to_end/test_console.py has one.
"""

import asyncio
import json
import shutil
import threading
from collections import Counter
from dataclasses import dataclass, field, replace
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from ntlstream.config.http import HttpSettings
from ntlstream.config.load import load_config
from ntlstream.console.plant import PlantHandle
from ntlstream.console.roster import Roster
from ntlstream.console.server import Console
from ntlstream.records import Alert
from ntlstream.store import alerts
from ntlstream.store.database import transaction, writing
from ntlstream.store.tokens import Tokens
from ntlstream.store.vitals import Vitals
from ntlstream.times import SECOND
from tests.api_schema import Description
from tests.plants import START, small_plant
from tests.stored import activate, record

ROWS, SPIKE = 20_000, 3_000  # from 2024-10-04 00:00 UTC, which is 02:00 at the plant
SETTINGS = """
plant: tank
period: 1s
timezone: Europe/Berlin
alerts: {budget: 1/week, settle_after: 5m}
tags:
  level: {unit: m, area: tank, description: Level in the raw water tank}
  flow: {unit: m³/h, area: intake, description: Flow after the pump}
  pressure: {unit: bar, area: tank}
  pump: {area: intake}
"""


@dataclass
class Health:
    status: str = "ok"
    rows_by_status: Counter = field(default_factory=Counter)
    rejections: Counter = field(default_factory=Counter)

    def vitals(self):
        return Vitals(0, self.status, score=1.0)


@dataclass
class Trainer:
    running: str | None = None
    failure: str | None = None


class Served:
    """`ended` is an old anomaly, `firing` an open one, and `change` stands."""

    def __init__(self, console, described, handle):
        self.console, self.described, self.handle = console, described, handle
        self.url, self.config = f"{console.url}/plants/tank", handle.config
        found = [each for each in alerts.list_alerts(self.config) if not each.is_health]
        self.ended = found[0]
        self.change, self.firing = (each for each in found if each.state == "firing")

    def call(self, path, body=None, status=200):
        """Every answer is checked against the API's description."""
        path = path if path.startswith("/api") else f"/api/plants/tank{path}"
        data = None if body is None else json.dumps({"author": "ann"} | body).encode()
        headers = {"Authorization": f"Bearer {self.console.token}"}
        try:
            response = urlopen(Request(self.console.url + path, data, headers))
        except HTTPError as error:
            response = error
        with response:
            content, kind = response.read(), response.headers.get_content_type()
        assert response.status == status, content
        answer = content.decode() if kind == "text/csv" else json.loads(content)
        self.described.check("POST" if data else "GET", path, status, answer, kind)
        return answer


@pytest.fixture(scope="session")
def prepared(tmp_path_factory, small_bundle):
    folder, rows = tmp_path_factory.mktemp("prepared"), small_plant(ROWS, 1)
    (folder / "plant.yaml").write_text(SETTINGS, "utf-8")
    config = load_config(folder / "plant.yaml")
    rows.values[SPIKE : SPIKE + 60, 1] += 9
    rows.values[-1200:, 1] += 4
    rows.values[-100:, 2] += 3
    activate(config, small_bundle)
    record(config, small_bundle, rows)
    with writing(config) as db, transaction(db):
        for second in range(21):  # which push the first anomaly off the first page of alerts
            outage = Alert.of_health("tank", "no_data", START + second * SECOND, "No data came.")
            alerts.save(db, replace(alerts.ended(outage, outage.started_at), revision=1))
    return folder


@pytest.fixture(scope="session")
def console(tmp_path_factory):
    """With its roster. It has a thread and a loop of its own, as the browser's calls block."""
    folder = tmp_path_factory.mktemp("console")
    server = Console(HttpSettings(listen="127.0.0.1:0"), folder, Tokens.within(folder))
    server.roster, ready, stop = Roster(), threading.Event(), threading.Event()

    async def serve():
        async with server.serving(server.roster):
            ready.set()
            await asyncio.get_running_loop().run_in_executor(None, stop.wait)

    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    try:
        assert ready.wait(60)
        yield server
    finally:
        stop.set()
        thread.join()


@pytest.fixture
def tank(console, prepared, tmp_path):
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    handle = PlantHandle(load_config(tmp_path / "plant.yaml"), Health(), {})
    handle.training, console.roster.running["tank"] = Trainer(), handle
    with urlopen(f"{console.url}/api/openapi.json") as response:
        return Served(console, Description(json.load(response)), handle)
