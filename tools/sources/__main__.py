"""The long runs against Mosquitto, asyncua's server and node-opcua's.

python -m tools.sources kills mqtt      # 20 of the daemon and 20 of the server
python -m tools.sources load node-opcua # 5,000 readings a second for ten minutes
"""

import argparse
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ntlstream.config.load import load_config
from ntlstream.records import Rows
from ntlstream.store.alerts import list_alerts
from ntlstream.times import DAY, SECOND
from tools.sources import kills, load
from tools.sources.opcua import KINDS, OpcUaServer, install_node_opcua


def _plant(count: int, seed: int) -> Rows:
    """Five sensors that follow one demand, and a pump that is mostly steady."""
    demand = np.sin(np.arange(count) / 20)[:, None]
    noise = np.random.default_rng(seed).normal(0, 0.05, (count, 5))
    values = np.column_stack([10 + demand * [1, 2, -1, -2, 3] + noise, demand > 0])
    return Rows(20_000 * DAY + SECOND * (np.arange(count) + seed * count), tuple("abcdep"), values)


def _kills(kind: str, folder: Path, count: int, seed: int) -> Iterator[str]:
    own = folder / kind
    feed = kills.MqttFeed(own) if kind == "mqtt" else kills.OpcUaFeed(OpcUaServer(kind, own))
    training = {"retrain_every": "never", "time_limit": "10s"}
    path = kills.write_settings(folder, feed.source, training=training)
    kills.command(path, "train", kills.write_recording(folder / "normal.parquet", _plant(3000, 0)))
    recording, victims = _plant(4001, 1), ["daemon", "server"] * count
    for number, start in enumerate(range(600, 3600, 700)):
        recording.values[start : start + 80, number] += 3
    random.Random(seed).shuffle(victims)
    try:
        feed.server.start()
        kills.play(path, feed, recording, victims, seed)
    finally:
        feed.server.kill()
    yield from kills.differences(path, recording)
    alerts = list_alerts(load_config(path))
    print(
        f"{count} kills each of the daemon and the server, {recording[:-1].values.size:,} readings"
    )
    print(f"{sum(not each.is_health for each in alerts)} alerts about the plant")
    for each in (each for each in alerts if each.is_health):
        print(f"{each.kind}: {each.summary}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["kills", "load", "install"])
    parser.add_argument("server", nargs="?", choices=["mqtt", *KINDS], default="mqtt")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--keep", type=Path, help="a new folder for the state and the logs")
    asked = parser.parse_args()
    if asked.what == "install":
        install_node_opcua()
        return 0
    with TemporaryDirectory() as scratch:
        folder = (asked.keep or Path(scratch)).absolute()
        if asked.what == "kills":
            faults = list(_kills(asked.server, folder, asked.kills, asked.seed))
        else:
            faults = list(load.run(asked.server, folder, asked.minutes))
    print("\n".join(faults) or "Nothing is wrong.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
