"""A plant under test: its settings, a topic of its own, a webhook, and its daemons."""

import json
import threading
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import numpy as np
from kafka import KafkaAdminClient, KafkaProducer

from ntlstream.config.load import load_config
from ntlstream.detection.bundle import Bundle
from ntlstream.records import Rows
from ntlstream.store import history, outbox, registry, state
from ntlstream.store.database import reading
from ntlstream.system.clock import SYSTEM_CLOCK, Clock
from ntlstream.times import SECOND, format_instant
from tools.faults.daemon import Daemon

LATENESS = 600 * SECOND  # so long that no pause, on however busy a machine, makes a partition idle


class Rig(ExitStack):
    """`settings` are merged over those of a plant at 1 s."""

    def __init__(
        self, folder: Path, bootstrap: str, partitions: int = 1, **settings: object
    ) -> None:
        super().__init__()
        self.topic, self.partitions = f"faults-{uuid.uuid4().hex}", partitions
        self.notices: list[dict[str, Any]] = []
        self.answers_after = 0.0  # seconds; a kill meanwhile leaves a notice sent but not recorded
        self._bootstrap = bootstrap
        self._ends: dict[str, int] = {}  # by partition
        kafka = {"bootstrap_servers": [bootstrap], "topics": [self.topic]}
        usual = {
            "plant": "tank",
            "period": "1s",
            "source": {"kafka": kafka, "lateness": f"{LATENESS // SECOND}s"},
            "training": {"retrain_every": "never"},
            "alerts": {"budget": "1/day"},
            "channels": {"ops": {"type": "webhook", "url": self._webhook()}},
            "health": {"no_data_after": "1d"},
        }
        folder.mkdir(exist_ok=True)
        self.config_path = folder / "plant.yaml"
        self.settings: dict[str, Any] = {}
        self.configure(**usual | settings)
        self.create_topic()
        self.reconnect()

    def configure(self, **settings: object) -> None:
        """For the daemons that start from now on."""
        self.settings |= settings
        self.config_path.write_text(json.dumps(self.settings))
        self.config = load_config(self.config_path)

    def admin(self) -> "closing[Any]":
        return closing(KafkaAdminClient(bootstrap_servers=self._bootstrap))

    def create_topic(self) -> None:
        self._ends = {}
        with self.admin() as admin:
            topics = {self.topic: {"num_partitions": self.partitions}}
            admin.create_topics(topics, wait_for_metadata=True)

    def reconnect(self) -> None:
        """A producer remembers the topic's partitions and its sequence numbers there."""
        self.producer = KafkaProducer(bootstrap_servers=self._bootstrap, batch_size=1 << 18)
        self.callback(self.producer.close, timeout=1)

    def publish(self, rows: Rows) -> None:
        """Each partition gets some of the tags of every row."""
        messages = []
        for tick, values in zip(rows.time.tolist(), rows.values.tolist(), strict=True):
            for partition in range(self.partitions):
                share = list(zip(rows.tags, values, strict=True))[partition :: self.partitions]
                message = json.dumps({"time": format_instant(tick), **dict(share)}).encode()
                messages.append((partition, message))
        self.put(messages)

    def publish_late(self, rows: Rows) -> None:
        """After these rows, a message that is too late for its own, with a tag that they lack."""
        stamp = format_instant(rows.time[-1] - LATENESS - 100 * SECOND)
        self.put([(0, json.dumps({"time": stamp, rows.tags[0]: 0, "lab": len(rows)}).encode())])

    def put(self, messages: Iterable[tuple[int, bytes]]) -> None:
        """Each on its partition. Returns when the broker has them."""
        sent = [self.producer.send(self.topic, each, partition=number) for number, each in messages]
        for each in sent:
            record = each.get(60)
            self._ends[f"{self.topic}/{record.partition}"] = record.offset + 1

    def activate(self, bundle: Bundle) -> None:
        with reading(self.config) as db:
            active = registry.active_version(db)
        entry = registry.Entry(bundle.version, 0, None, "command", True, "No gate.")
        registry.submit(self.config, bundle, entry, active)

    def serve(
        self, prepare: Callable[[], None] | None = None, clock: Clock = SYSTEM_CLOCK
    ) -> Daemon:
        daemon = Daemon(self.config_path, prepare, clock)
        self.callback(daemon.kill)
        return daemon

    def checkpoint(self) -> state.Checkpoint | None:
        with reading(self.config) as db:
            return state.last_checkpoint(db)

    def is_caught_up(self) -> bool:
        """Whether all that was published is committed, and every notice is delivered."""
        with reading(self.config) as db:
            stored = state.last_checkpoint(db)
            read = stored is not None and self._ends.items() <= stored.positions.items()
            return read and not outbox.waiting(db)

    def heard(self, kind: str, state: str = "firing") -> list[dict[str, Any]]:
        return [each for each in self.notices if (each["kind"], each["state"]) == (kind, state)]

    def holds(self, published: Rows) -> bool:
        """Whether the stored readings are exactly these, less the rows that are still open."""
        stored = history.read_rows(self.config).with_tags(published.tags)
        closed = published[published.time < published.time[-1] - LATENESS]
        found = stored[np.isin(stored.time, closed.time)]
        return bool(np.diff(stored.time).min() > 0) and np.array_equal(found.values, closed.values)

    def _webhook(self) -> str:
        rig = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                with suppress(OSError, ValueError):  # the sender was killed
                    body = self.rfile.read(int(self.headers["Content-Length"]))
                    rig.notices.append(json.loads(body))
                    time.sleep(rig.answers_after)
                    self.send_response(200)
                    self.end_headers()

            def log_message(self, *_: object) -> None:
                pass

        server = self.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        self.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}/"
