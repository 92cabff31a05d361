"""The installed command, as a user runs it."""

import json
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ntlstream.config.load import load_config
from ntlstream.store.history import read_scores
from tests.receiver import wait_until


class Plant:
    """A folder with settings, a topic of its own and a webhook."""

    def __init__(self, folder, bootstrap, receiver, stack):
        self.folder, self.receiver, self._stack = folder, receiver, stack
        self.topic = f"test-{uuid.uuid4().hex}"
        self._common = (
            f"source: {{kafka: {{bootstrap_servers: ['{bootstrap}'], topics: [{self.topic}]}}, "
            f"lateness: 0s}}\nchannels: {{ops: {{type: webhook, url: '{receiver.url}'}}}}\n"
        )
        self.configure("plant: tank\nperiod: 1s\nalerts: {budget: 1/day}\n")
        self._files = 0

    def configure(self, settings):
        if "health:" not in settings:  # on a busy machine, a test's pause may pass for an outage
            settings += "\nhealth: {no_data_after: 1h}"
        (self.folder / "plant.yaml").write_text(settings + "\n" + self._common)

    @property
    def config(self):
        return load_config(self.folder / "plant.yaml")

    def command(self, *arguments):
        return [sys.executable, "-m", "ntlstream", *map(str, arguments), "--config", "plant.yaml"]

    def run(self, *arguments, status=0, answers=None):
        done = subprocess.run(
            self.command(*arguments), cwd=self.folder, capture_output=True, text=True, input=answers
        )
        assert done.returncode == status, done.stderr
        return done

    def write(self, rows):
        self._files += 1
        path = self.folder / f"rows-{self._files}.parquet"
        columns = dict(zip(rows.tags, rows.values.T, strict=True))
        pq.write_table(pa.table({"time": pa.array(rows.time, pa.timestamp("us")), **columns}), path)
        return path

    def publish(self, rows):
        self.run("replay", self.write(rows), "--yes")

    def serve(self):
        log = self._stack.enter_context((self.folder / "serve.log").open("a"))
        self.daemon = subprocess.Popen(self.command("serve"), cwd=self.folder, stderr=log)
        self._stack.callback(self.daemon.wait)
        self._stack.callback(self.daemon.kill)

    def stop(self):
        self.daemon.send_signal(signal.SIGTERM)
        assert self.daemon.wait(60) == 0, self.log_text()

    def log_text(self):
        return (self.folder / "serve.log").read_text()

    def logged(self, event):
        lines = self.log_text().split("\n")[:-1]
        return [each for each in map(json.loads, lines) if each["event"].startswith(event)]

    def wait(self, condition, what):
        def alive_and():
            assert self.daemon.poll() is None, self.log_text()
            return condition()

        return wait_until(alive_and, what)

    def wait_for_rows(self, count):
        config = self.config
        self.wait(lambda: len(read_scores(config)) >= count, f"{count} stored rows")

    def alerts(self):
        return [json.loads(line) for line in self.run("alerts", "--json").stdout.splitlines()]

    def export(self):
        self.run("export", "--out", "export.parquet")
        return pq.read_table(self.folder / "export.parquet")


@pytest.fixture
def plant(tmp_path, kafka_bootstrap, receiver):
    with ExitStack() as stack:
        yield Plant(tmp_path, kafka_bootstrap, receiver, stack)
