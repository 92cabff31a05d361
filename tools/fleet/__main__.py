"""Three workers, a kill and a freeze: `python -m tools.fleet --plants 12`."""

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
from tools.fleet.group import Group
from tools.fleet.trial import ROWS, Trial

TRAINING_ROWS = 20_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", type=int, default=12, help="at least 3")
    parser.add_argument("--timeout", type=int, default=15, help="the group's, in seconds")
    options = parser.parse_args()

    count = TRAINING_ROWS + options.plants * ROWS
    recording = simulate(count, seed=0, period=SECOND, attacks=False).recording
    rows = Rows(recording.time, recording.tags, recording.values)
    bundle = train(rows[:TRAINING_ROWS], Config.model_validate({"plant": "all", "period": "1s"}))
    normal = [rows[start : start + ROWS] for start in range(TRAINING_ROWS, count, ROWS)]

    with tempfile.TemporaryDirectory(prefix="fleet-") as scratch, ExitStack() as stack:
        address = os.environ.get("KAFKA_BOOTSTRAP")
        address = address or stack.enter_context(Broker(Path(scratch), free_port())).address
        group = stack.enter_context(Group(Path(scratch), address, 3, options.timeout))
        trial = Trial(group, bundle, normal)
        wrong = trial.run()
    for name, figure in trial.figures.items():
        print(f"{name}: {figure:,}")
    print("\n".join(wrong) or "One owner each, and no difference from the undisturbed run.")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
