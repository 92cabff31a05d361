"""Gateways that resend, fall silent or have a wrong clock, against a real broker and daemon.

The first gateway has the first half of the plant's tags, and the second has the rest.
"""

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ntlstream.detection.bundle import Bundle
from ntlstream.records import Rows
from ntlstream.store import history, overview, rejections, vitals
from ntlstream.stream import senders
from ntlstream.system.clock import SYSTEM_CLOCK, now
from ntlstream.times import DAY, HOUR, MINUTE, SECOND
from tools.fast_clock import FastClock
from tools.faults.rig import Rig
from tools.faults.scene import SPEED

ROWS = 4000
HURRIED_PATIENCE = 3 * SECOND


class Gateways(Rig):
    """`hurried` shortens the waits that would otherwise take minutes."""

    def __init__(
        self, folder: Path, bootstrap: str, normal: Rows, bundle: Bundle, hurried: bool
    ) -> None:
        super().__init__(folder, bootstrap, partitions=2)
        self.bundle, self.hurried = bundle, hurried
        self._normal, half = normal[:ROWS], len(normal.tags) // 2
        self.first, self.second = normal.tags[:half], normal.tags[half:]
        self.use("json")

    def use(self, payload: str) -> None:
        self._payload, lateness = payload, "2s" if self.hurried else "30s"
        self.configure(source=self.settings["source"] | {"payload": payload, "lateness": lateness})

    def rows_from(self, start: int) -> Rows:
        ticks = start // SECOND * SECOND + SECOND * np.arange(ROWS)
        return replace(self._normal, time=ticks, values=self._normal.values.copy())

    def send(self, rows: Rows, tags: tuple[str, ...], partition: int, error: int = 0) -> None:
        stamps = ((rows.time + error) // 1000).tolist()
        messages: list[dict[str, Any]] = []
        for stamp, values in zip(stamps, rows.with_tags(tags).values.tolist(), strict=True):
            pairs = zip(tags, values, strict=True)
            messages.append(
                {"values": [{"id": tag, "v": value, "t": stamp} for tag, value in pairs]}
                if self._payload == "kepware"
                else {"time": stamp, **dict(pairs)}
            )
        self.put((partition, json.dumps(each).encode()) for each in messages)

    def start(self, patient: bool = False) -> None:
        hurry = _lose_patience if self.hurried and not patient else None
        self.daemon = self.serve(hurry, FastClock(SPEED) if self.hurried else SYSTEM_CLOCK)
        self.daemon.patience += 300 * (not self.hurried)

    def told(self, kind: str, words: str = "") -> list[dict[str, Any]]:
        return [each for each in self.heard(kind) if words in (each["summary"] or "")]

    def wait_for_row(self, tick: int) -> Rows:
        """Returns the history once it reaches the tick."""
        self.daemon.wait(lambda: len(history.read_scores(self.config, tick)), "the rows")
        return history.read_rows(self.config)

    def live(self, rows: Rows, send: Callable[[Rows], None], until: Callable[[], object]) -> Rows:
        """Sends each row when its time comes, and returns those that were sent."""
        for count, tick in enumerate(rows.time.tolist()):
            time.sleep(max(tick - now(), 0) / SECOND)
            send(rows[count : count + 1])
            if until():
                return rows[: count + 1]
            assert count < self.daemon.patience, self.daemon.lines[-20:]
        raise AssertionError("the rows ran out")


def _lose_patience() -> None:
    senders.PATIENCE = HURRIED_PATIENCE


def _holds(stored: Rows, expected: Rows, tags: Iterable[str]) -> bool:
    found = stored[np.isin(stored.time, expected.time)].with_tags(tags := tuple(tags))
    return np.array_equal(found.values, expected.with_tags(tags).values)


def _resend(plant: Gateways, partition: int, delay: float) -> None:
    rows = plant.rows_from(now() - 2 * HOUR)[:3900]
    rows.values[2000:2200, -2] += 3 * rows.values[:, -2].std()
    plant.activate(plant.bundle)
    plant.send(rows[:300], plant.first, 0)
    plant.send(rows[:300], plant.second, partition)
    plant.start(patient=True)
    plant.wait_for_row(rows.time[200])
    plant.send(rows[300:], plant.first, 0)
    plant.daemon.wait(plant.is_caught_up, "the first gateway's hour")
    time.sleep(delay)
    plant.send(rows[300:], plant.second, partition)
    assert _holds(plant.wait_for_row(rows.time[3800]), rows[:3800], rows.tags)
    plant.daemon.wait(
        lambda: [each for each in plant.heard("anomaly") if each["tags"][0] == rows.tags[-2]],
        "the fault",
    )
    assert not rejections.list_rejections(plant.config)[0]


def the_second_gateway_resends_later(plant: Gateways) -> None:
    _resend(plant, 1, 7 if plant.hurried else 20)  # either way, its partition is idle by then


def the_second_gateway_resends_later_on_a_shared_partition(plant: Gateways) -> None:
    _resend(plant, 0, 2)


def one_clock_is_an_hour_behind(plant: Gateways) -> None:
    def send(row: Rows) -> None:
        plant.send(row, plant.first, 0)
        plant.send(row, plant.second, 1, error=-HOUR)

    def is_live() -> bool:
        return len(history.read_scores(plant.config, rows.time[3])) > 0

    rows = plant.rows_from(now())
    plant.activate(plant.bundle)
    plant.start()
    named = f"{plant.second[0]}, "
    sent = plant.live(rows, send, lambda: is_live() and plant.told("bad_tags", "1h behind"))
    assert named in plant.told("bad_tags", f"(on {plant.topic}/1)")[0]["summary"]
    stored, sent = plant.wait_for_row(sent.time[-2]), sent[:-1]
    assert _holds(stored, sent, plant.first)
    assert _holds(stored, replace(sent, time=sent.time - HOUR), plant.second)


def a_lone_clock_is_ahead_for_three_messages(plant: Gateways) -> None:
    plant.use("kepware")
    plant.activate(plant.bundle)
    rows = plant.rows_from(now() - 300 * SECOND)
    plant.send(rows[:290], rows.tags, 0)
    plant.send(rows[290:293], rows.tags, 0, error=50 * MINUTE)
    plant.start()
    plant.wait_for_row(rows.time[289])
    plant.daemon.kill()
    plant.send(rows[293:300], rows.tags, 0)
    plant.start()
    stored = plant.wait_for_row(rows.time[299])
    assert stored.time[-1] == rows.time[299]
    assert _holds(stored, rows[293:300], rows.tags)
    dropped = f"{3 * len(rows.tags)} were dropped"
    plant.daemon.wait(lambda: plant.told("rejected_input", dropped), "the count")


def by_exception_one_gateway_dies(plant: Gateways) -> None:
    plant.use("kepware")
    rows = plant.rows_from(now() - 2 * HOUR)[:2400]
    plant.send(rows, plant.first, 0)
    plant.send(rows[:1500], plant.second, 1)  # long enough to learn its habit
    plant.start()
    stored = plant.wait_for_row(rows.time[-2]).with_tags(plant.second)
    assert not np.isnan(stored.values[:2090]).any()
    assert np.isnan(stored.values[2110:]).all()
    (alert,) = plant.daemon.wait(lambda: plant.told("bad_tags", "silent for 15m"), "the alert")
    assert tuple(alert["tags"]) == plant.second


def a_limit_is_passed_between_ticks_before_the_first_model(plant: Gateways) -> None:
    rows, tag = plant.rows_from(now() // MINUTE * MINUTE - HOUR)[:600], plant.first[0]
    limit = float(rows.values[:, 0].max()) + 1
    plant.configure(period="1m", state_dir="slow", tags={tag: {"limits": [None, limit]}})
    rows.values[130:138, 0] = limit + 1
    plant.send(rows, plant.first, 0)
    plant.start()
    (alert,) = plant.daemon.wait(lambda: plant.heard("anomaly"), "the alert")
    (why,) = alert["evidence"]
    assert (alert["severity"], why["tag"], why["reason"]) == ("critical", tag, "limit")


def the_daemon_is_killed_again_and_again_with_no_data(plant: Gateways) -> None:
    """It is down for most of the time, and its lives alone would not add up to the wait."""
    lives, down, wait = (0.5, 1.5, 5) if plant.hurried else (2, 6, 60)
    plant.configure(health={"no_data_after": f"{wait}s"})
    for _ in range(int(wait / (lives + down)) + 3):
        daemon = plant.serve()
        daemon.wait(partial(daemon.logged, "status"), "the start")
        time.sleep(lives)
        if daemon.logged("alert firing"):
            daemon.wait(lambda: plant.heard("no_data"), "the notice")
            return
        daemon.kill()
        time.sleep(down)
    raise AssertionError("no_data did not fire")


def most_tags_are_sparse_before_the_first_model(plant: Gateways) -> None:
    rows = plant.rows_from(now() - DAY)[:600]
    plant.send(rows, rows.tags[:1], 0)
    plant.send(rows[::60], rows.tags[1:], 1)
    plant.start()
    plant.wait_for_row(rows.time[500])

    def meaning() -> str:
        return str(overview.overview(plant.config, vitals.stored_vitals(plant.config))["meaning"])

    plant.daemon.wait(lambda: "recording history" in meaning(), "the status")
    assert "the wait is about 23h 5" in meaning()
    assert f"Most rows lack {rows.tags[1]}, " in meaning()


CASES: list[Callable[[Gateways], None]] = [
    the_second_gateway_resends_later,
    the_second_gateway_resends_later_on_a_shared_partition,
    one_clock_is_an_hour_behind,
    a_lone_clock_is_ahead_for_three_messages,
    by_exception_one_gateway_dies,
    a_limit_is_passed_between_ticks_before_the_first_model,
    the_daemon_is_killed_again_and_again_with_no_data,
    most_tags_are_sparse_before_the_first_model,
]
