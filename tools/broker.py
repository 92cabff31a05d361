"""Runs a throwaway Apache Kafka broker on loopback: `python tools/broker.py --port 9092`.

It needs Java 17 or later, and Maven to fetch Apache's jars the first time.
"""

import argparse
import base64
import fcntl
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

POM = Path(__file__).with_name("pom.xml")
START_SECONDS = 120
# With these a killed broker is let back in at once. Without, a busy machine cannot fence it.
QUICK_RETURN = {"broker.session.timeout.ms": "2000", "broker.heartbeat.interval.ms": "300"}


class BrokerError(Exception):
    """The broker cannot be had; the message says why."""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def fetch_jars() -> Path:
    """The folder of Kafka's jars in the user's cache, filled from Maven Central if it is absent."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ntlstream"
    jars = cache / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if jars.is_dir():
        return jars
    if not shutil.which("mvn"):
        raise BrokerError("Maven fetches Kafka's jars, but mvn is not on the PATH. Install it.")
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock, tempfile.TemporaryDirectory(dir=cache) as scratch:
        fcntl.flock(lock, fcntl.LOCK_EX)  # two Mavens at once can spoil each other's downloads
        if jars.is_dir():
            return jars
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={scratch}/jars"]
        maven = subprocess.run(
            ["mvn", "-B", "-q", "-f", POM, *goal], capture_output=True, text=True
        )
        if maven.returncode:
            raise BrokerError(f"Maven could not fetch Kafka's jars:\n{maven.stdout[:2000]}")
        Path(scratch, "jars").rename(jars)
    return jars


class Broker:
    """One KRaft node whose data is in `folder`, and stays there across `stop` and `start`."""

    def __init__(
        self,
        folder: Path,
        port: int,
        settings: Mapping[str, str] | None = None,
        listeners: Mapping[str, int] | None = None,
        scram_users: Sequence[str] = (),
    ) -> None:
        if not shutil.which("java"):
            raise BrokerError("Kafka needs Java 17 or later, but java is not on the PATH.")
        self.address = f"127.0.0.1:{port}"
        self._port = port
        self._log = folder / "broker.log"
        self._properties = folder / "server.properties"
        self._process: subprocess.Popen[bytes] | None = None
        self._java = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self._java += ["-cp", f"{fetch_jars()}/*"]

        controller = f"127.0.0.1:{free_port()}"
        ports = {"PLAINTEXT": port, **(listeners or {})}
        advertised = ",".join(f"{name}://127.0.0.1:{number}" for name, number in ports.items())
        properties = {
            "node.id": "1",
            "process.roles": "broker,controller",
            "listeners": f"{advertised},CONTROLLER://{controller}",
            "advertised.listeners": advertised,
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": (folder / "data").as_posix(),
            "group.initial.rebalance.delay.ms": "0",
            "offsets.topic.num.partitions": "1",
            "offsets.topic.replication.factor": "1",
            "transaction.state.log.num.partitions": "1",
            "transaction.state.log.replication.factor": "1",
            "transaction.state.log.min.isr": "1",
            "log.cleaner.dedupe.buffer.size": "8388608",
            **(settings or {}),
        }
        self._properties.write_text("".join(f"{k}={v}\n" for k, v in properties.items()))
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        command = [*self._java, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster}"]
        command += ["-c", str(self._properties), *(f"--add-scram={user}" for user in scram_users)]
        formatted = subprocess.run(command, capture_output=True, text=True)
        if formatted.returncode:
            raise BrokerError(f"Kafka could not format {folder}:\n{formatted.stderr[-2000:]}")

    def start(self) -> None:
        """Returns once the broker takes requests."""
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", self._port)) == 0:
                raise BrokerError(f"{self.address} is in use. Choose another port.")
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*self._java, "kafka.Kafka", self._properties], stdout=log, stderr=log
            )
        deadline = time.monotonic() + START_SECONDS
        try:
            while "Kafka Server started" not in (said := self._log.read_text(errors="replace")):
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise BrokerError(f"Kafka did not start:\n{said[-2000:]}")
                time.sleep(0.1)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """Kills the broker, as a crash would."""
        if self._process:
            self._process.kill()
            self._process.wait()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Its connections stay open, and it answers nothing."""
        assert self._process
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def wait(self) -> None:
        if self._process:
            self._process.wait()
            raise BrokerError(f"Kafka stopped:\n{self._log.read_text(errors='replace')[-2000:]}")

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="kafka-") as folder,
            Broker(Path(folder), port) as broker,
        ):
            print(f"Kafka is ready at {broker.address}. Ctrl-C stops it.", flush=True)
            broker.wait()
    except BrokerError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
