"""Kills the daemon at each boundary and at random: `python -m tools.faults --kills 200`."""

import argparse
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from ntlstream.config.schema import Config
from ntlstream.records import Rows
from ntlstream.sources.simulator.simulation import simulate
from ntlstream.times import SECOND
from ntlstream.training.suite import train
from tools.broker import Broker, free_port
from tools.faults.kills import rows_needed, script, trial

TRAINING_ROWS = 20_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    count = TRAINING_ROWS + rows_needed(options.kills)
    recording = simulate(count, seed=options.seed, period=SECOND, attacks=False).recording
    rows = Rows(recording.time, recording.tags, recording.values)
    config = Config.model_validate({"plant": "tank", "period": "1s"})
    bundles = [train(rows[:TRAINING_ROWS], config.trained_with(seed=seed)) for seed in (0, 1)]
    acts = script(rows[TRAINING_ROWS:], options.kills, options.seed)

    with tempfile.TemporaryDirectory(prefix="faults-") as scratch, ExitStack() as stack:
        address = os.environ.get("KAFKA_BOOTSTRAP")
        address = address or stack.enter_context(Broker(Path(scratch), free_port())).address
        counts, differences = trial(Path(scratch), address, acts, bundles)
    for name, number in counts.items():
        print(f"{name}: {number:,}")
    print("\n".join(differences) or "No difference from the undisturbed run.")
    sys.exit(bool(differences))


if __name__ == "__main__":
    main()
