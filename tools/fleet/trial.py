"""Three workers: one is killed during alerts, and one is frozen while those alerts end.

Every plant's stored rows, scores and alerts must be those of a monitor that nothing disturbed.
"""

import json
import os
import signal
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from ntlstream.detection.bundle import Bundle
from ntlstream.monitor import Monitor
from ntlstream.records import Readings, Rows, Step
from ntlstream.store import backup
from ntlstream.times import SECOND, format_instant
from tools.faults.compare import TOLERANCE
from tools.faults.rig import LATENESS, Rig
from tools.fleet.group import Group, Worker

# How many rows are closed by the end of each stage. The fault spans the kill.
CALM, ALERTING, KILLED, FROZEN, RESUMED, RESTARTED = 300, 400, 450, 1200, 1250, 1300
FAULT = slice(320, 480)
OPEN = LATENESS // SECOND + 1
ROWS = RESTARTED + OPEN


class Trial:
    def __init__(self, group: Group, bundle: Bundle, normal: Sequence[Rows]) -> None:
        self._group, self._bundle = group, bundle
        self._rows = {f"plant-{n:02}": _with_fault(rows, n) for n, rows in enumerate(normal)}
        self._published = 0
        self.figures: dict[str, float] = {}

    def run(self) -> list[str]:
        """Returns what went wrong."""
        killed, frozen, spared = workers = self._group.workers
        self._start()
        self._settle(ALERTING, workers)
        seen = json.loads(spared.ask("/api/plants"))
        if calm := [each["plant"] for each in seen if not each["firing"]]:
            return [f"the fault raised no alert on {calm}"]
        plant = min(killed.running())
        alert = next(each for each in seen if each["plant"] == plant)["firing"][0]["id"]
        spared.ask(f"/api/plants/{plant}/alerts/{alert}/ack", {"author": "day shift"})

        self._disturb(killed, signal.SIGKILL, KILLED, [frozen, spared], "takeover after the kill")
        seen = json.loads(spared.ask(f"/api/plants/{plant}/alerts/{alert}"))
        wrong = [] if seen["acknowledged"] else [f"{plant}: the acknowledgement was lost"]
        wrong += [] if seen["state"] == "firing" else [f"{plant}: no alert was open at the kill"]
        self._disturb(frozen, signal.SIGSTOP, FROZEN, [spared], "takeover after the freeze")
        self._disturb(frozen, signal.SIGCONT, RESUMED, [frozen, spared], "even after the thaw")
        if not frozen.daemon.logged("expelled"):
            wrong.append(f"{frozen.name} was never expelled")
        killed.start()
        self._settle(RESTARTED, workers)
        spared.daemon.wait(self._is_all_delivered, "the notices")

        wrong += self._judge_owners()
        for worker in workers:
            worker.daemon.stop()
            wrong += [f"{worker.name}: {each}" for each in worker.daemon.logged("plant failed")]
        notices = [each for rig in self._group.rigs.values() for each in rig.notices]
        self.figures["notices"] = len(notices)
        self.figures["repeats"] = len(notices) - len({each["delivery_key"] for each in notices})
        return wrong + [f"{name}: {each}" for name in self._rows for each in self._judge(name)]

    def _start(self) -> None:
        workers = self._group.workers
        for name in self._rows:
            rig = self._group.add(name)
            rig.activate(self._bundle)
            backup.write(rig.config, trained := rig.config_path.with_name("backup"))
            done = workers[0].command(name, "restore", trained)
            assert done.exit_code == 0, done.output
        for worker in workers:
            worker.start()
        self._settle(CALM, workers)

    def _disturb(self, victim: Worker, how: int, rows: int, left: list[Worker], name: str) -> None:
        """The time runs until every plant has scored rows that were published after the signal."""
        assert victim.daemon.process.pid
        began = time.monotonic()
        os.kill(victim.daemon.process.pid, how)
        self._settle(rows, left)
        self.figures[f"{name}, s"] = round(time.monotonic() - began, 1)

    def _publish(self, closed: int) -> None:
        for name, rows in self._rows.items():
            self._group.rigs[name].publish(rows[self._published : closed + OPEN])
        self._published = closed + OPEN

    def _settle(self, closed: int, workers: list[Worker]) -> None:
        wait = workers[-1].daemon.wait
        self._publish(closed - 1)
        wait(lambda: self._group.is_spread_over(workers), f"even shares of {len(workers)} workers")
        self._publish(closed)  # a row that only the new owners can have scored
        newest = {name: format_instant(rows.time[closed - 1]) for name, rows in self._rows.items()}

        def settled() -> bool:
            time.sleep(0.1)
            seen = json.loads(workers[-1].ask("/api/plants"))
            return newest == {
                each["plant"]: each["watching"] and each["newest_row"] for each in seen
            }

        wait(settled, f"{closed} rows of every plant")

    def _is_all_delivered(self) -> bool:
        seen = json.loads(self._group.workers[-1].ask("/api/plants"))
        return not any(channel["waiting"] for each in seen for channel in each["channels"])

    def _judge_owners(self) -> Iterator[str]:
        """The locks, the workers' metrics and Kafka must all name the same one."""
        workers = self._group.workers
        metrics = {worker.name: worker.ask("/metrics") for worker in workers}
        for line in workers[0].command(None, "status", "--json").stdout.splitlines():
            plant, owner = json.loads(line)["plant"], json.loads(line)["worker"]
            locking = [worker.name for worker in workers if plant in worker.running()]
            claim = f'ntlstream_owned{{plant="{plant}"}} 1'
            claiming = [name for name, text in metrics.items() if claim in text]
            self.figures["plants"] = self.figures.get("plants", 0) + 1
            if not locking == claiming == [owner]:
                yield f"{plant}: runs on {locking}, is claimed by {claiming}; Kafka names {owner}"

    def _judge(self, plant: str) -> Iterator[str]:
        """By what the commands say once every worker has stopped."""
        rig, worker = self._group.rigs[plant], self._group.workers[0]
        expected = _undisturbed(rig, self._bundle, self._rows[plant])
        worker.command(plant, "export", "--out", out := rig.config_path.with_name("all.parquet"))
        self.figures["rows"] = self.figures.get("rows", 0) + len(expected.rows)
        yield from _judge_rows(out, expected)

        listed = map(json.loads, worker.command(plant, "alerts", "--json").stdout.splitlines())
        spans = {each["id"]: (each["started_at"], each["ended_at"]) for each in listed}
        raised = [each.to_json() for each in expected.alerts]
        if spans != {each["id"]: (each["started_at"], each["ended_at"]) for each in raised}:
            yield f"the stored alerts differ: {spans}"
        due = {(each.id, each.state) for each in expected.notices}
        news = [each for each in rig.notices if each["event"] != "acknowledged"]
        if (heard := {(each["id"], each["state"]) for each in news}) != due:
            yield f"heard {sorted(heard)}, not {sorted(due)}"
        opening = [each for each in news if each["event"] == "firing"]
        if len({each["delivery_key"] for each in opening}) != len(spans):
            yield "an alert was announced under two keys"
        last = {each["id"]: each["state"] for each in news}
        if last != {each.id: each.state for each in expected.notices}:
            yield "stale news came last"


def _with_fault(normal: Rows, number: int) -> Rows:
    values = normal.values[:ROWS].copy()
    moving = np.flatnonzero(values.std(axis=0))
    tag = moving[number % len(moving)]
    values[FAULT, tag] += 2 * np.abs(values[:, tag]).max()
    return replace(normal[:ROWS], values=values)


def _undisturbed(rig: Rig, bundle: Bundle, rows: Rows) -> Step:
    row, tag = np.nonzero(~np.isnan(rows.values))
    readings = Readings("all", rows.tags, rows.time[row], tag, rows.values[row, tag])
    return Monitor(rig.config, bundle).step([readings])


def _judge_rows(exported: Path, expected: Step) -> Iterator[str]:
    table = pq.read_table(exported)
    if not np.array_equal(table["time"].cast("int64"), expected.rows.time):
        yield f"{len(table)} rows are stored, and they are not the {len(expected.rows)} published"
        return
    values = np.column_stack([table[tag] for tag in expected.rows.tags])
    if not np.array_equal(values, expected.rows.values):
        yield "the readings differ"
    if not np.allclose(table["score"], expected.scores.score, TOLERANCE, TOLERANCE, equal_nan=True):
        yield "the scores differ"
