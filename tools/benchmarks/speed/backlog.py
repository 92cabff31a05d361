"""`serve` from its start until it has committed a backlog."""

import time
from collections.abc import Iterator
from itertools import islice

from tools.benchmarks.speed import scripts
from tools.benchmarks.speed.bench import LATENESS, NTLSTREAM, START, Bench, running, used, wait_for

MESSAGES, SCRIPT_MESSAGES = 600_000, 100_000


def against_a_script(bench: Bench) -> Iterator[str]:
    """The script is timed from its first message on."""
    folder = bench.folder()
    with bench.kafka(["backlog"], linger_ms=50) as (broker, producer):
        bench.plant(config := folder / "backlog.yaml", folder / "state", broker)
        for row, values in enumerate(bench.rows[1][:MESSAGES]):
            producer.send("backlog", bench.message(START + row, values))
            if row % 10_000 == 0:
                producer.flush()
        producer.flush()

        scores = scripts.scores(broker, "backlog")
        next(scores)
        clock, cpu = time.monotonic(), time.process_time()
        count = sum(1 for _ in islice(scores, SCRIPT_MESSAGES))
        theirs = count / (time.monotonic() - clock), count / (time.process_time() - cpu)
        del scores

        clock = time.monotonic()
        with running([*NTLSTREAM, "serve", "--config", str(config)], folder / "log") as pid:
            wait_for(folder / "state", START + MESSAGES - LATENESS - 2)
            ours = MESSAGES / (time.monotonic() - clock), MESSAGES / used(pid)[0]
    for unit, a, b in zip(("second", "CPU second"), ours, theirs, strict=True):
        yield f"messages a {unit}: {a:,.0f} against {b:,.0f}, {a / b:.1f} times"
