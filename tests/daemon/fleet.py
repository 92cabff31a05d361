"""The daemon in a thread, with a folder of plants whose rows a test hands in."""

import asyncio
import json
import threading
import time
import urllib.request
from collections import defaultdict, deque
from urllib.error import HTTPError

from ntlstream.config.load import load_config
from ntlstream.daemon.serve import serve
from ntlstream.sources.source import Batch
from ntlstream.store.history import read_rows
from tests.plants import START, readings, small_plant
from tests.receiver import wait_until
from tools.broker import free_port
from tools.fast_clock import FastClock


class Fleet:
    def __init__(self, folder, receiver):
        self.folder, self.receiver = folder, receiver
        self.waiting = defaultdict(deque)  # by plant: rows, or an exception to raise
        self.url = f"http://127.0.0.1:{free_port()}"
        self.clock = FastClock(10)
        self._thread = None

    def add(self, name, more="", file=None):
        (self.folder / f"{file or name}.yaml").write_text(
            f"plant: {name}\nperiod: 1s\nhealth: {{no_data_after: 1d}}\n"
            "source: {kafka: {bootstrap_servers: ['127.0.0.1:1'], topics: [t]}, lateness: 0s}\n"
            f"channels: {{ops: {{type: webhook, url: '{self.receiver.url}'}}}}\n{more}"
        )

    def with_console(self, url=None):
        settings = {"http": {"listen": self.url[7:], "url": url}}
        (self.folder / "fleet.yaml").write_text(json.dumps(settings))

    def config(self, name):
        return load_config(self.folder / f"{name}.yaml")

    def serve(self):
        async def run():
            self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
            started.set()
            await serve(self.folder, self._source, clock=self.clock, stop=self._stop)

        started = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=(run(),))
        self._thread.start()
        started.wait()

    def stop(self):
        if self._thread and self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()

    def records(self, name, count=20, after=0):
        """Feeds the plant, and waits for the rows to be in its store."""
        self.waiting[name].append(small_plant(count + 1, 0, START + after * 10**6))
        last, config = START + (after + count - 1) * 10**6, self.config(name)
        wait_until(lambda: last in read_rows(config).time, f"the rows of {name}", 60)

    def told(self, name, state):
        def found():
            sent = self.receiver.accepted
            return [each for each in sent if (each["plant"], each["state"]) == (name, state)]

        (alert,) = wait_until(found, f"{state} of {name}", 60)
        return alert

    def get(self, path):
        try:
            with urllib.request.urlopen(self.url + path) as answer:
                return answer.status, answer.read().decode()
        except HTTPError as error:
            return error.code, error.read().decode()

    def _source(self, config, positions):
        return Source(self.waiting[config.plant])


class Source:
    def __init__(self, waiting):
        self._waiting = waiting

    def poll(self, timeout):
        if not self._waiting:
            time.sleep(timeout)
            return Batch([], [], {}, True)
        if isinstance(self._waiting[0], Exception):
            raise self._waiting[0]
        return Batch([readings(self._waiting.popleft())], [], {}, True)

    def committed(self, positions):
        pass

    def close(self):
        pass
