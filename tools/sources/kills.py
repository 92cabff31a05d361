"""Plays a recording through a server to the daemon, kills both, and compares with a backtest."""

import json
import random
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from click.testing import CliRunner

from ntlstream.cli.main import main
from ntlstream.config.load import load_config
from ntlstream.config.schema import Config
from ntlstream.records import Rows
from ntlstream.sources.inbox.log import Inbox
from ntlstream.sources.payloads import parser_for
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.store import alerts, history, rejections
from ntlstream.times import MILLISECOND
from tools.faults.compare import same
from tools.faults.daemon import Daemon
from tools.sources.mqtt import Mosquitto, Publisher
from tools.sources.opcua import OpcUaServer, Row

AT_ONCE = 20  # rows


class MqttFeed:
    """Mosquitto saves after every change, and so is killed in the middle of a save too."""

    def __init__(self, folder: Path) -> None:
        saving = "persistence true", "autosave_interval 1", "autosave_on_changes true"
        self.server = Mosquitto(folder, *saving)
        self.source: dict[str, Any] = {
            "mqtt": {"host": "127.0.0.1", "port": self.server.port, "topics": ["plant/#"]}
        }
        self._marks = 0

    def begin(self, rows: list[Row]) -> int:
        """Returns how many of the rows it has played."""
        return 0

    def send(self, rows: list[Row]) -> None:
        self._publish([json.dumps({"time": stamp} | values).encode() for stamp, values in rows])

    def resume_at(self, sent: int, daemon: Daemon, config: Config) -> int:
        """A killed broker loses the last that it took, which a publisher would send again."""
        self._marks += 1
        self._publish([mark := b"[]" + b" " * self._marks])  # which holds no reading
        daemon.wait(lambda: mark in [each.value for each in received(config)], "the mark")
        return sum(each.value.startswith(b"{") for each in received(config))

    def _publish(self, messages: list[bytes]) -> None:
        with closing(Publisher(self.server.port)) as publisher:
            publisher.publish(("plant/line", each) for each in messages)


class OpcUaFeed:
    def __init__(self, server: OpcUaServer) -> None:
        self.server = server
        own = {"url": server.url, "folder": "Works", "ca_file": str(server.certificate)}
        self.source: dict[str, Any] = {"opcua": own}

    def begin(self, rows: list[Row]) -> int:
        self.server.add("Works", rows[0], history=True)
        return 1

    def send(self, rows: list[Row]) -> None:
        self.server.write("Works", rows)

    def resume_at(self, sent: int, daemon: Daemon, config: Config) -> int:
        return sent


Feed = MqttFeed | OpcUaFeed


def write_settings(folder: Path, source: dict[str, Any], **more: object) -> Path:
    settings = {
        "plant": "tank",
        "period": "1s",
        "source": source | {"lateness": "0s"},  # so that anything out of order shows
        "alerts": {"budget": "1/day"},
        "training": {"retrain_every": "never"},
        "health": {"no_data_after": "1h"},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder / "plant.yaml").write_text(json.dumps(settings | more))
    return path


def command(path: Path, *arguments: object) -> None:
    done = CliRunner().invoke(main, [*map(str, arguments), "--config", str(path)])
    if done.exit_code:
        raise AssertionError(done.output) from done.exception


def write_recording(path: Path, rows: Rows) -> Path:
    columns = dict(zip(rows.tags, rows.values.T, strict=True))
    pq.write_table(pa.table({"time": pa.array(rows.time, pa.timestamp("us")), **columns}), path)
    return path


def received(config: Config) -> list[RawMessage]:
    """All that the inbox still holds, from a copy, as the daemon may be writing."""
    assert config.source
    with TemporaryDirectory() as scratch:
        copy = shutil.copytree(config.state_dir / "inbox" / config.source.type, Path(scratch, "a"))
        with closing(Inbox(copy, config.source.inbox_size)) as inbox:
            messages, position = [], inbox.start
            while position < inbox.end:
                entries, position, _ = inbox.read(position, 1 << 20)
                messages += [RawMessage(*each) for entry in entries for each in entry.messages]
    return messages


def play(path: Path, feed: Feed, recording: Rows, kills: list[str], seed: int = 0) -> None:
    """`kills` are each "daemon" or "server". The last row only closes the one before it."""
    config, chance = load_config(path), random.Random(seed)
    rows: list[Row] = [
        (stamp // MILLISECOND, dict(zip(recording.tags, values, strict=True)))
        for stamp, values in zip(recording.time.tolist(), recording.values.tolist(), strict=True)
    ]
    stops = np.linspace(AT_ONCE, len(rows), len(kills) + 2)[1:].astype(int).tolist()
    with ExitStack() as stack:

        def serve() -> Daemon:
            stack.callback((daemon := Daemon(path)).kill)
            return daemon

        def wait_for_rows(count: int) -> None:
            daemon.wait(lambda: len(history.read_scores(config)) >= count, f"{count} rows")

        sent, daemon = feed.begin(rows), serve()
        daemon.wait_for("subscribed")
        feed.send(rows[sent : (sent := AT_ONCE)])
        wait_for_rows(1)
        for stop, victim in zip(stops, [*kills, None], strict=True):
            daemon.wait_for("subscribed")
            for start in range(sent, stop, AT_ONCE):
                feed.send(rows[start : (sent := min(start + AT_ONCE, stop))])
                time.sleep(chance.expovariate(1 / 0.01) * (sent < stop or chance.random() < 0.5))
            if victim == "daemon":
                daemon.kill()
                feed.send(rows[sent : (sent := sent + AT_ONCE // 2)])
                daemon = serve()
            elif victim == "server":
                feed.server.kill()
                daemon.lines = [line for line in daemon.lines if "subscribed" not in line]
                feed.server.start()
                daemon.wait_for("subscribed")
                sent = feed.resume_at(sent, daemon, config)
        wait_for_rows(len(rows) - 1)
        daemon.stop()


def differences(path: Path, recording: Rows) -> Iterator[str]:
    """From the recording and its backtest. Health alerts are the caller's to judge."""
    config, played, out = load_config(path), recording[:-1], path.parent / "backtest"
    assert config.source
    stored = history.read_rows(config)[: len(played)].with_tags(played.tags)
    if not (
        np.array_equal(stored.time, played.time) and np.array_equal(stored.values, played.values)
    ):
        yield "the stored rows are not the recording's"
    groups = (each for m in received(config) for each in parser_for(config.source, out, True)(m))
    counts = Counter((g[0], tag) for g in groups if type(g) is tuple for tag in g[1])
    if not counts or max(counts.values()) > 1:
        yield f"the inbox holds {sum(n > 1 for n in counts.values())} of {len(counts)} twice"
    if rejected := rejections.list_rejections(config)[0]:
        yield f"input was rejected: {rejected}"
    command(path, "backtest", write_recording(out.with_suffix(".parquet"), played), "--out", out)
    expected, scores = pq.read_table(out / "scores.parquet"), history.read_scores(config)
    for name in ("time", "score", "ddcl", "alerting", "status"):
        ours = [None if v != v else v for v in scores[name].to_pylist()[: len(played)]]
        if not same([None if v != v else v for v in expected[name].to_pylist()], ours):
            yield f"the column {name} differs"
    wanted = list(map(json.loads, (out / "alerts.jsonl").read_text().splitlines()))
    raised = [each.to_json() for each in alerts.list_alerts(config) if not each.is_health]
    if not wanted or not same(wanted, json.loads(json.dumps(raised))):
        yield f"the alerts differ, or there are none: {len(wanted)} and {len(raised)}"
