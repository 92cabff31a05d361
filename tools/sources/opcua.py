"""Two independent OPC UA servers on loopback, each in a process of its own.

Both read commands as JSON lines, and answer each with a line:

    {"add": FOLDER, "history": true, "row": ROW}    a folder of variables `ns=2;s=FOLDER.TAG`
    {"write": FOLDER, "rows": [ROW, ...]}
    {"load": FOLDER, "every": SECONDS}              keeps changing all of its variables
    {"remove": FOLDER, "tag": TAG}                  only node-opcua's
    {"listen": true}

A row is `[STAMP, {TAG: VALUE}]`, with the stamp in milliseconds. A null value has a bad status.
A variable's unit is `m`, and its description `About TAG`. The user `ops` has `PASSWORD`.
"""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tools.broker import BrokerError, free_port
from tools.sources.mqtt import program

KINDS = ("asyncua", "node-opcua")
PASSWORD = "correct-horse"

Row = tuple[int | None, dict[str, Any]]

_HERE = Path(__file__).parent


def install_node_opcua() -> Path:
    """Its `node_modules` in the user's cache, filled from npm if it is absent."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ntlstream"
    wanted = (_HERE / "package.json").read_bytes()
    folder = cache / f"node-opcua-{hashlib.sha256(wanted).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            shutil.copy(_HERE / "package.json", folder)
            options = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
            command = [program("npm"), "install", *options]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                raise BrokerError(f"npm cannot install node-opcua: {done.stderr[-500:]}")
            (folder / "installed").touch()
    return folder / "node_modules"


class OpcUaServer:
    """Its certificate is `server.pem` in its folder. It takes secure and plain connections."""

    def __init__(self, kind: str, folder: Path) -> None:
        self.kind, self.port, self._folder = kind, free_port(), folder
        self.url, self.certificate = f"opc.tcp://127.0.0.1:{self.port}", folder / "server.pem"
        self._process: subprocess.Popen[str] | None = None
        self._record: list[dict[str, Any]] = []

    def start(self) -> None:
        """After a kill it has all that was written before, as a historian with a disk has."""
        self._folder.mkdir(parents=True, exist_ok=True)
        if self.kind == "asyncua":
            command, variables = [sys.executable, str(_HERE / "asyncua_server.py")], {}
        else:
            command = [program("node"), str(_HERE / "node_server.js")]
            variables = {"NODE_PATH": str(install_node_opcua())}
        with (self._folder / "server.log").open("a") as log:
            self._process = subprocess.Popen(
                [*command, str(self.port), PASSWORD],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self._folder,
                env=os.environ | variables,
                text=True,
            )
        for each in [*self._record, {"listen": True}]:
            self._ask(each)

    def add(self, folder: str, row: Row, history: bool = False) -> None:
        self._record.append({"add": folder, "row": row, "history": history})
        self._ask(self._record[-1])

    def write(self, folder: str, rows: Sequence[Row]) -> None:
        self._record.append({"write": folder, "rows": rows})
        self._ask(self._record[-1])

    def remove(self, folder: str, tag: str) -> None:
        self._record.append({"remove": folder, "tag": tag})
        self._ask(self._record[-1])

    def load(self, folder: str, every: float) -> None:
        self._ask({"load": folder, "every": every})

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
        self._process = None

    def _ask(self, command: dict[str, Any]) -> None:
        assert self._process
        assert self._process.stdin
        assert self._process.stdout
        print(json.dumps(command), file=self._process.stdin, flush=True)
        if "done\n" not in self._process.stdout:  # node-opcua logs there too
            raise BrokerError((self._folder / "server.log").read_text()[-2000:])
