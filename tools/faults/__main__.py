"""Puts the daemon through faults, with its real waits: `python -m tools.faults [PART...]`."""

import argparse
import os
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from ntlstream.config.schema import Config
from ntlstream.detection.bundle import Bundle
from ntlstream.records import Rows
from ntlstream.sources.simulator.simulation import simulate
from ntlstream.times import SECOND
from ntlstream.training.suite import train
from tools.broker import Broker, free_port
from tools.faults import cases, client, kills, streams
from tools.faults.scene import ROWS, Scene, Script, undisturbed

TRAINING_ROWS = 20_000
PARTS = ["client", "kills", "streams", "cases", "broker"]

Check = tuple[str, Callable[[], str | None]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")

    failed = False
    for name, check in _checks(options.parts or PARTS, options.kills, options.seed):
        started = time.monotonic()
        try:
            said = check() or "passed"
        except AssertionError:
            failed, said = True, f"FAILED\n{traceback.format_exc()}"
        print(f"{name} ({time.monotonic() - started:.0f} s): {said}", flush=True)
    sys.exit(failed)


def _checks(parts: list[str], count: int, seed: int) -> Iterator[Check]:
    with tempfile.TemporaryDirectory(prefix="faults-") as scratch, ExitStack() as stack:
        folder, address, broker = Path(scratch), os.environ.get("KAFKA_BOOTSTRAP"), None
        if not address or {"broker", "client"} & set(parts):  # these kill theirs
            broker = stack.enter_context(Broker(folder, free_port()))
            address = broker.address
        if broker and "client" in parts:
            for probe in (*client.QUICK, *client.SLOW):
                yield probe.__name__, partial(probe, address)
            yield "a_dead_broker_is_silence", partial(client.a_dead_broker_is_silence, broker)
        if parts == ["client"]:
            return
        rows, bundles = _plant(max(kills.rows_needed(count), ROWS, streams.ROWS), seed)
        if "kills" in parts:
            acts = kills.script(rows, count, seed)
            yield "kills", partial(_kills, folder, address, acts, bundles)
        for each in streams.CASES if "streams" in parts else []:
            own = folder / each.__name__
            with streams.Gateways(own, address, rows, bundles[0], hurried=False) as plant:
                yield each.__name__, partial(each, plant)
        chosen = {case.__name__: case for case in cases.CASES if "cases" in parts}
        if broker and "broker" in parts:
            chosen["broker"] = partial(cases.broker_absent_frozen_and_killed, broker=broker)
        if not chosen:
            return
        script = Script.of(rows, bundles, hurried=False)
        calm = stack.enter_context(undisturbed(folder / "undisturbed", address, script))
        for name, case in chosen.items():
            with Scene(folder / name, address, script, calm) as scene:
                yield name, partial(case, scene)
            shutil.rmtree(folder / name)


def _plant(count: int, seed: int) -> tuple[Rows, list[Bundle]]:
    """Rows of the simulated plant, and two bundles trained on what came before them."""
    recording = simulate(TRAINING_ROWS + count, seed=seed, period=SECOND, attacks=False).recording
    rows = Rows(recording.time, recording.tags, recording.values)
    config = Config.model_validate({"plant": "tank", "period": "1s"})
    bundles = [train(rows[:TRAINING_ROWS], config.trained_with(seed=each)) for each in (0, 1)]
    return rows[TRAINING_ROWS:], bundles


def _kills(folder: Path, address: str, acts: list[kills.Act], bundles: list[Bundle]) -> str:
    counts, differences = kills.trial(folder, address, acts, bundles)
    assert not differences, (differences, counts)
    return "no difference; " + ", ".join(f"{name}: {number:,}" for name, number in counts.items())


if __name__ == "__main__":
    main()
