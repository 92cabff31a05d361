"""Feeds the real `serve` 5,000 readings a second, and watches its memory and CPU time in /proc."""

import itertools
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from ntlstream.config.load import load_config
from ntlstream.records import Ints, Rows
from ntlstream.store import alerts, history
from ntlstream.times import DAY, MILLISECOND
from tools.sources.kills import command, write_recording, write_settings
from tools.sources.mqtt import Mosquitto, Publisher
from tools.sources.opcua import OpcUaServer

TAGS = tuple(f"T{number:03}" for number in range(500))
PERIOD = 100 * MILLISECOND  # so that every reading has a cell of its own, and can be checked
MEMORY_GROWTH = 1.0  # MB a minute


def _values(numbers: Ints) -> Ints:
    """As the OPC UA servers make them."""
    return np.asarray((numbers[:, None] * 7 + np.arange(len(TAGS))) % 101)


def run(kind: str, folder: Path, minutes: float) -> Iterator[str]:
    """Prints the figures, and yields what is wrong."""
    with ExitStack() as stack:
        server = Mosquitto(folder / kind) if kind == "mqtt" else OpcUaServer(kind, folder / kind)
        stack.callback(server.kill)
        server.start()
        source: dict[str, Any]
        if isinstance(server, Mosquitto):
            own = {"host": "127.0.0.1", "port": server.port, "topics": ["plant/#"]}
            source = {"mqtt": own, "payload": "reading"}
        else:
            server.add("Works", (None, dict.fromkeys(TAGS, -1)))
            own = {"url": server.url, "folder": "Works", "ca_file": str(server.certificate)}
            source = {"opcua": own}
        training = {"retrain_every": "never", "time_limit": "10s"}
        path = write_settings(folder, source, period="100ms", training=training)
        numbers = np.arange(1_000)
        normal = Rows(20_000 * DAY + PERIOD * numbers, TAGS, _values(numbers).astype(float))
        command(path, "train", write_recording(folder / "normal.parquet", normal))
        if isinstance(server, OpcUaServer):
            server.load("Works", PERIOD / 1e6)
        log = stack.enter_context((folder / "serve.log").open("w"))
        serve = [sys.executable, "-m", "ntlstream", "serve", "--config", str(path)]
        daemon = stack.enter_context(subprocess.Popen(serve, stderr=log, start_new_session=True))
        stack.callback(daemon.terminate)
        while "subscribed" not in (text := (folder / "serve.log").read_text()):
            if daemon.poll() is not None:
                raise AssertionError(text)
            time.sleep(0.1)
        if isinstance(server, Mosquitto):
            stack.callback((done := threading.Event()).set)
            threading.Thread(target=_publish, args=(server.port, done), daemon=True).start()
        yield from _watch(daemon.pid, minutes)
        ended = time.time_ns() // 1000
    yield from _check_rows(path, ended)


def _publish(port: int, done: threading.Event) -> None:
    """Each reading is a message of its own, with QoS 1."""
    first, topics = 1000 * (int(time.time()) + 1), [f"plant/{tag}" for tag in TAGS]
    shapes = [b'{"time":%%d,"tag":"%s","value":%%d}' % tag.encode() for tag in TAGS]
    with closing(Publisher(port)) as publisher:
        for number in itertools.count():
            stamp = first + number * PERIOD // MILLISECOND
            if done.wait(stamp / 1000 - time.time()):
                return
            values = zip(topics, shapes, _values(np.array([number]))[0].tolist(), strict=True)
            publisher.publish((topic, shape % (stamp, value)) for topic, shape, value in values)


def _watch(pid: int, minutes: float) -> Iterator[str]:
    samples, began = [], time.monotonic()
    for number in range(300):
        time.sleep(max(began + 60 * minutes * number / 299 - time.monotonic(), 0))
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
        samples.append((time.monotonic(), seconds, int(fields[21]) * os.sysconf("SC_PAGESIZE")))
    at, used, sizes = np.array(samples).T
    memory = np.median(sizes.reshape(10, -1), axis=1) / 1e6
    growth = np.polyfit(np.arange(5) * minutes / 10, memory[5:], 1)[0]
    print(f"CPU: {np.ptp(used) / np.ptp(at):.0%} of one core; load {os.getloadavg()[1]:.1f}")
    print(f"Memory in each tenth, MB: {memory.round().tolist()}; lately {growth:+.2f} a minute")
    if growth > MEMORY_GROWTH:
        yield "memory grows"


def _check_rows(path: Path, ended: int) -> Iterator[str]:
    config = load_config(path)
    rows = history.read_rows(config).with_tags(TAGS)
    rows = rows[10:]  # in its first second, a subscription's nodes begin one by one
    first = int(np.argmax(_values(np.arange(101))[:, 0] == rows.values[0, 0]))
    right = rows.values == _values(first + (rows.time - rows.time[0]) // PERIOD)
    behind = (ended - rows.time[-1]) / 1e6
    print(
        f"{right.sum():,} of {right.size:,} readings are right; the last row is {behind:.1f}s old"
    )
    if not right.all() or (np.diff(rows.time) != PERIOD).any():
        yield "readings are missing or wrong"
    if behind > 10:
        yield "it has not kept up"
    yield from (str(each.summary) for each in alerts.list_alerts(config) if each.is_health)
