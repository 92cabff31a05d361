"""A group under test. Each worker is a process with its own folders, as on its own machine."""

import json
import shutil
import urllib.request
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from click.testing import CliRunner, Result

from ntlstream.cli.main import main
from ntlstream.config.load import load_config
from ntlstream.config.schema import Config
from ntlstream.store.locks import is_served
from tools.broker import free_port
from tools.faults.daemon import Daemon
from tools.faults.rig import Rig


class Worker:
    def __init__(self, folder: Path, group: dict[str, object], stack: ExitStack) -> None:
        self.name, self.folder, self._stack = folder.name, folder, stack
        self._address, self._token = f"127.0.0.1:{free_port()}", f"token-of-{group['name']}"
        http = {"listen": self._address, "token": self._token}
        folder.mkdir()
        settings = {"http": http, "group": group | {"worker": self.name}}
        (folder / "fleet.yaml").write_text(json.dumps(settings))
        self.plants: dict[str, Config] = {}  # their settings, as this worker reads them

    def add(self, rig: Rig) -> None:
        shutil.copy(rig.config_path, path := self.folder / f"{rig.config.plant}.yaml")
        self.plants[rig.config.plant] = load_config(path)

    def start(self, prepare: Callable[[], None] | None = None) -> None:
        self.daemon = Daemon(self.folder, prepare)
        self._stack.callback(self.daemon.kill)

    def running(self) -> set[str]:
        """The plants whose state folders it has locked, whatever it reports itself."""
        return {name for name, config in self.plants.items() if is_served(config)}

    def command(self, plant: str | None, *arguments: object) -> Result:
        path = self.folder / f"{plant}.yaml" if plant else self.folder
        return CliRunner().invoke(main, [*map(str, arguments), "--config", str(path)])

    def ask(self, path: str, body: object = None) -> str:
        request = urllib.request.Request(
            f"http://{self._address}{path}",
            None if body is None else json.dumps(body).encode(),
            {"Authorization": f"Bearer {self._token}"},
        )
        with urllib.request.urlopen(request, timeout=120) as answer:
            return str(answer.read().decode())


class Group(ExitStack):
    def __init__(self, folder: Path, bootstrap: str, workers: int, timeout: int) -> None:
        """`timeout` is in seconds."""
        super().__init__()
        self._folder, self._bootstrap = folder, bootstrap
        self.name, self.shared = f"fleet-{uuid.uuid4().hex}", folder / "shared"
        self.shared.mkdir()
        settings: dict[str, object] = {
            "name": self.name,
            "bootstrap_servers": [bootstrap],
            "shared_dir": str(self.shared),
            "timeout": f"{timeout}s",
        }
        self.workers = [Worker(folder / f"worker-{n}", settings, self) for n in range(workers)]
        self.rigs: dict[str, Rig] = {}

    def add(self, plant: str) -> Rig:
        rig = self.enter_context(Rig(self._folder / plant, self._bootstrap, plant=plant))
        for worker in self.workers:
            worker.add(rig)
        self.rigs[plant] = rig
        return rig

    def is_spread_over(self, workers: list[Worker]) -> bool:
        """Whether each plant runs on just one of them, and their shares are even."""
        shares = [worker.running() for worker in workers]
        sizes = [len(share) for share in shares]
        whole = sorted(name for share in shares for name in share) == sorted(self.rigs)
        return whole and max(sizes) - min(sizes) <= 1
