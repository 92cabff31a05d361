"""Plays one script twice, with `kill -9` and without, and says how the outcomes differ.

A script has an act for each kill: the rows that are published meanwhile, and how the daemon dies.
"""

import random
import signal
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

from ntlstream.detection.bundle import Bundle
from ntlstream.records import PLANT_KINDS, Rows
from ntlstream.store import alerts, history, rejections
from ntlstream.store.database import reading
from ntlstream.times import DAY
from tools.faults.boundaries import BOUNDARIES, die_at
from tools.faults.compare import differences
from tools.faults.daemon import Daemon
from tools.faults.rig import Rig

BOUNDARY_ROWS, RANDOM_ROWS = 1000, 250


@dataclass(frozen=True)
class Act:
    rows: Rows
    boundary: str | None = None
    swap: bool = False  # the other bundle becomes active first, unless an alert is open
    lives: float = 0  # seconds from catching up, or if negative from the start


def rows_needed(kills: int) -> int:
    return (len(BOUNDARIES) + 1) * BOUNDARY_ROWS + kills * RANDOM_ROWS


def script(normal: Rows, kills: int, seed: int) -> list[Act]:
    """Lays faults over the rows, and outages until midnight, whose empty rows fill a file."""
    chance, rows = random.Random(seed), replace(normal, values=normal.values.copy())
    spread, acts, start = normal.values.std(axis=0), [], 0
    for name in [None, *BOUNDARIES, *[None] * kills]:
        needs = BOUNDARIES[name].needs if name else None
        at_random = name is None and start > 0
        count = RANDOM_ROWS if at_random else BOUNDARY_ROWS
        if needs == "seal" or (at_random and chance.random() < 0.05):
            rows = replace(rows, time=rows.time + (np.arange(len(rows)) >= start) * DAY)
        if needs == "alert" or (at_random and chance.random() < 0.4):
            first, tag = start + chance.randrange(150, 250), chance.randrange(len(spread))
            rows.values[first : first + chance.randrange(40, 200), tag] += 3 * spread[tag]
        swap = needs == "swap" or (at_random and chance.random() < 0.08)
        lives = -chance.uniform(0, 1) if chance.random() < 0.2 else chance.uniform(0, 1.5)
        acts.append(Act(rows[start : start + count], name, swap, lives))
        start += count
    return acts


def play(rig: Rig, acts: list[Act], bundles: Sequence[Bundle], killing: bool) -> Counter[str]:
    """Counts the circumstances of the kills."""
    seen, turns, daemon = Counter[str](), cycle(bundles), None
    rig.activate(next(turns))
    for act in acts:
        if not killing or act is acts[0] or act.swap:
            daemon = daemon or rig.serve()
        # Both runs swap at the same row: with all that was published stored, and no alert open.
        bundle = next(turns) if daemon and act.swap and _is_at_rest(rig, daemon) else None
        if daemon and killing and act is not acts[0]:
            daemon.stop()
            daemon = None
        if bundle:
            seen["swaps"] += 1
            rig.activate(bundle)
        if bundle and daemon:
            daemon.wait(partial(_is_serving, rig, bundle), "the swap")
        if daemon:
            rig.publish(act.rows)
            rig.publish_late(act.rows)
            if act is acts[0]:
                daemon.wait(rig.is_caught_up, "the first rows")
        else:
            _kill(rig, act, seen)
    daemon = daemon or rig.serve()
    daemon.wait(lambda: daemon.logged("status") and rig.is_caught_up(), "the end of the script")
    daemon.stop()
    return seen


def _is_at_rest(rig: Rig, daemon: Daemon) -> bool:
    daemon.wait(lambda: daemon.logged("status") and rig.is_caught_up(), "the rows before a swap")
    with reading(rig.config) as db:
        return not any(alert.kind == "anomaly" for alert in alerts.firing(db))


def _is_serving(rig: Rig, bundle: Bundle) -> bool:
    return (stored := rig.checkpoint()) is not None and stored.model_version == bundle.version


def _kill(rig: Rig, act: Act, seen: Counter[str]) -> None:
    """It never opens the store, which would tidy away the log that the next start must find."""
    if act.boundary:
        rig.publish(act.rows)
        rig.publish_late(act.rows)
        daemon = rig.serve(partial(die_at, act.boundary, rig.config_path))
    else:
        rig.publish(act.rows[:50])
        daemon = rig.serve()
        if act.lives > 0:
            daemon.wait(partial(daemon.logged, "status"), "the daemon to catch up")
        pieces = range(50, len(act.rows), 20)
        for start in pieces:  # the plant goes on meanwhile
            rig.publish(act.rows[start : start + 20])
            time.sleep(abs(act.lives) / len(pieces))
        rig.publish_late(act.rows)
        daemon.kill()
    daemon.ends_with(-signal.SIGKILL)
    seen["at a boundary" if act.boundary else "at random"] += 1
    seen["before catching up"] += not daemon.logged("status")


def trial(
    folder: Path, bootstrap: str, acts: list[Act], bundles: Sequence[Bundle]
) -> tuple[dict[str, int], list[str]]:
    """What the run with kills went through, and how it differs from the one without."""
    with Rig(folder / "calm", bootstrap, 3) as calm, Rig(folder / "killed", bootstrap, 3) as killed:
        play(calm, acts, bundles, killing=False)
        killed.answers_after = 0.1
        seen = play(killed, acts, bundles, killing=True)
        keys = {notice["delivery_key"] for notice in killed.notices}
        counts = {
            **seen,
            "rows": len(history.read_scores(killed.config)),
            "archive files": len(list(killed.config.state_dir.glob("archive/*"))),
            "late readings": rejections.list_rejections(killed.config)[0].get("late", 0),
            "alerts": len(alerts.list_alerts(killed.config)),
            "notices": len(keys),
            "repeats": len(killed.notices) - len(keys),
        }
        found = list(differences(calm, killed, Rows.concat([act.rows for act in acts])))
        kinds = {notice["kind"] for notice in killed.notices} - {*PLANT_KINDS, "rejected_input"}
        return counts, found + [f"the kills raised {kind}" for kind in kinds]
