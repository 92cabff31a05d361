"""One function for each fault. It comes during an alert, and must end in recovery or an error."""

import json
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from kafka import TopicPartition

from ntlstream.records import Rows
from ntlstream.store import alerts, archive, backup, history, rejections
from ntlstream.store.database import writing
from ntlstream.store.overview import overview
from ntlstream.store.vitals import stored_vitals
from ntlstream.times import SECOND, format_instant
from tools.broker import Broker
from tools.faults.scene import Scene

YEAR = 365 * 86_400  # seconds
SMALL_DISK = 100e6  # bytes; one of this size is there to be filled


def broker_absent_frozen_and_killed(scene: Scene, broker: Broker) -> None:
    with broker.frozen():
        scene.fails_to_start("does not answer")  # it has never read, so the address may be wrong
    scene.begin()
    with broker.frozen():
        frozen = scene.wait_for_notice("falling_behind", "Nothing can be read from Kafka")
        assert not _status(scene)["watching"]
    scene.advance()
    scene.wait_for_ending(frozen)
    scene.settle()

    scene.notices[:] = [each for each in scene.notices if each["kind"] == "anomaly"]
    broker.stop()
    killed = scene.wait_for_notice("falling_behind", "Nothing can be read from Kafka")
    scene.daemon.stop()
    scene.start().wait(lambda: "nothing listens" in str(_status(scene)["meaning"]), "the cause")
    broker.start()
    scene.reconnect()
    scene.wait_for_ending(killed)
    scene.daemon.wait_for("Kafka is back")
    scene.ends_undisturbed()


def offsets_lost_to_retention(scene: Scene) -> None:
    scene.begin()
    first, second, third = scene.script.parts
    for rows, end in (second, 1300), (third, 1750):
        scene.daemon.stop()
        scene.publish(rows)
        with scene.admin() as admin:
            admin.delete_records({TopicPartition(scene.topic, 0): end})
        scene.start()
        scene.settle()
    scene.daemon.stop()
    (notice,) = scene.heard("lost_offsets")
    assert "100 messages" in notice["summary"]
    (alert,) = (each for each in alerts.list_alerts(scene.config) if each.kind == "lost_offsets")
    assert "50 messages" in str(alert.summary)
    assert scene.holds(Rows.concat([first, second[100:], third[50:]]))


def recreated_topic(scene: Scene) -> None:
    """It is refilled past the stored offset unseen, where the client would skip in silence."""
    scene.begin()
    scene.daemon.stop()
    with scene.admin() as admin:
        admin.delete_topics([scene.topic])
    scene.create_topic()
    scene.reconnect()
    scene.advance()
    scene.advance()
    scene.start()
    scene.wait_for_notice("lost_offsets", "was recreated")
    scene.ends_undisturbed()


def added_partitions(scene: Scene) -> None:
    scene.begin()
    with scene.admin() as admin:
        admin.create_partitions({scene.topic: 3})
    scene.partitions = 3
    scene.reconnect()
    scene.advance()
    scene.settle()
    scene.ends_undisturbed()


def full_disk(scene: Scene) -> None:
    scene.begin()
    with _no_room(scene):
        scene.advance()
        stalled = scene.wait_for_notice("stalled", "Check that its disk has room")
    scene.wait_for_ending(stalled)
    scene.ends_undisturbed()


def log_on_a_full_disk(scene: Scene) -> None:
    scene.start(log="/dev/full")
    scene.ends_undisturbed()


def damaged_bundle(scene: Scene) -> None:
    scene.begin()
    scene.daemon.stop()
    earlier, active = (scene.config.state_dir / "models" / b.version for b in scene.script.bundles)
    with _damaged(active / "arrays.safetensors"):
        with _damaged(earlier / "manifest.json"):
            scene.fails_to_start("is damaged")
        scene.start()
        damage = scene.wait_for_notice("damaged_state", f"{earlier.name} watches the plant")
        scene.advance()
        scene.settle()
    scene.wait_for_ending(damage)
    scene.finish()
    assert scene.holds(Rows.concat(scene.script.parts))
    versions = history.read_scores(scene.config)["model_version"].to_pylist()
    assert (earlier.name in versions, versions[-1]) == (True, active.name)


def damaged_archive_file(scene: Scene) -> None:
    scene.begin()
    scene.daemon.stop()
    (path,) = scene.config.state_dir.glob("archive/*")
    with _damaged(path):
        scene.start()
        scene.advance()
        scene.settle()
        export = [sys.executable, "-m", "ntlstream", "export", "--out", "history.parquet"]
        done = subprocess.run(export, cwd=scene.config_path.parent, capture_output=True)
        assert (done.returncode, f"{path.name}: damaged" in done.stderr.decode()) == (1, True)
    scene.ends_undisturbed()


def damaged_database(scene: Scene) -> None:
    """An older copy is put back, and Kafka gives the rest again."""
    scene.begin()
    scene.daemon.stop()
    path = scene.config.state_dir / "state.db"
    copy = path.read_bytes()
    scene.start()
    scene.advance()
    scene.settle()
    with path.open("r+b") as file:
        file.write(bytes(len(copy)))
    scene.wait_for_notice("stalled", "from a backup")
    scene.daemon.kill()
    scene.fails_to_start("from a backup")
    for part in scene.config.state_dir.glob("state.db*"):
        part.unlink()
    scene.fails_to_start("is missing")
    path.write_bytes(copy)
    scene.start()
    scene.ends_undisturbed()


def state_folder_removed(scene: Scene) -> None:
    scene.begin()
    scene.config.state_dir.rename(scene.config.state_dir.with_name("gone"))
    assert "removed or replaced" in scene.daemon.ends_with(1)


def two_daemons(scene: Scene) -> None:
    scene.begin()
    first = scene.daemon
    scene.advance()
    scene.fails_to_start("already serving")
    scene.daemon = first
    scene.ends_undisturbed()


def clock_steps(scene: Scene) -> None:
    """Back to before every stamp, on past the retention, and back again over a restart."""
    scene.begin()
    before_the_rows = scene.script.parts[0].time[0] / 1e6 - time.time() - YEAR
    scene.clock_error.value = before_the_rows
    scene.advance()
    scene.settle()
    scene.daemon.stop()
    scene.clock_error.value = 10 * YEAR
    scene.start().wait_for("status")
    scene.daemon.stop()
    scene.clock_error.value = before_the_rows
    scene.advance()
    scene.start()
    behind = scene.wait_for_notice("falling_behind", "clock is behind the stored rows")
    scene.clock_error.value = 0
    scene.wait_for_ending(behind)
    scene.ends_undisturbed()


def clock_and_stamps_step_ahead(scene: Scene) -> None:
    """The sender shares the wrong clock, so its stamps are believed. Only a backup undoes that."""
    scene.begin()
    saved, told = scene.config_path.with_name("backup"), len(scene.notices)
    scene.daemon.stop()
    backup.write(scene.config, saved)
    rows, leap = scene.left[-1], round(time.time() - scene.left[-1].time[0] / SECOND) + 10 * YEAR
    scene.clock_error.value = 11 * YEAR
    scene.publish(replace(rows, time=rows.time + leap * SECOND))
    scene.start().wait_for("history sealed")
    scene.settle()
    scene.daemon.stop()
    archive.expire(scene.config)
    assert scene.holds(scene.script.parts[0])
    scene.clock_error.value = 0
    scene.start()
    scene.wait_for_notice("falling_behind", "a backup from before those rows")
    scene.daemon.stop()
    backup.restore(scene.config, saved)
    del scene.notices[told:]
    scene.start()
    scene.ends_undisturbed()


def poison_messages(scene: Scene) -> None:
    scene.begin()
    stamp, tag = format_instant(scene.left[0].time[0]), scene.left[0].tags[0]
    poison = [
        *(b"", b"\xff\xfe\x00", b"null", b"{", b"[" * 100_000, b'{"time": 1e999, "a": 1}'),
        np.random.default_rng(0).bytes(10_000),
        b'{"time": "\\ud800", "a": 1}',
        json.dumps({"time": 10**40, tag: 1}).encode(),
        json.dumps({"time": "2200-01-01T00:00:00Z", tag: 1}).encode(),
        json.dumps({"time": "2001-01-01T00:00:00Z", tag: 1}).encode(),
        json.dumps({"time": {"at": stamp}, tag: 1}).encode(),
    ]
    for message in (*poison, None):
        scene.producer.send(scene.topic, message, key=b"\xff")
    scene.daemon.wait_for("input is being rejected")
    scene.daemon.kill()
    scene.start()
    scene.ends_undisturbed()
    counts, _ = rejections.list_rejections(scene.config)
    assert sum(counts.values()) == len(poison), counts


CASES: list[Callable[[Scene], None]] = [
    offsets_lost_to_retention,
    recreated_topic,
    added_partitions,
    full_disk,
    log_on_a_full_disk,
    damaged_bundle,
    damaged_archive_file,
    damaged_database,
    state_folder_removed,
    two_daemons,
    clock_steps,
    clock_and_stamps_step_ahead,
    poison_messages,
]


def _status(scene: Scene) -> dict[str, object]:
    return dict(overview(scene.config, stored_vitals(scene.config)))


@contextmanager
def _damaged(path: Path) -> Iterator[None]:
    """By one bit."""
    good = path.read_bytes()
    middle = len(good) // 2
    path.write_bytes(good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :])
    yield
    path.write_bytes(good)


@contextmanager
def _no_room(scene: Scene) -> Iterator[None]:
    """Fills a small disk. On any other, the kernel refuses this daemon every write to a file."""
    if shutil.disk_usage(scene.config.state_dir).total < SMALL_DISK:
        with writing(scene.config) as db:  # or the log's spare pages would last for hours
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        ballast = scene.config.state_dir / "ballast"
        with suppress(OSError), ballast.open("wb", buffering=0) as file:
            while file.write(bytes(4096)):
                pass
        yield
        ballast.unlink()
    else:
        daemon, size = scene.daemon.process.pid or -1, resource.RLIMIT_FSIZE
        usual = resource.prlimit(daemon, size, (0, resource.getrlimit(size)[1]))
        yield
        resource.prlimit(daemon, size, usual)
