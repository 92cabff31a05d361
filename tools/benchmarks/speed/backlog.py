"""`serve` from its start until it has committed a backlog."""

import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import msgspec

from ntlstream.records import Floats
from ntlstream.times import SECOND, format_instant
from tools.benchmarks.speed import scripts
from tools.benchmarks.speed.bench import LATENESS, NTLSTREAM, START, Bench, running, used, wait_for


class _Backlog(NamedTuple):
    payload: str
    rows: int
    messages: Callable[[int, Floats], list[bytes]]  # of one row
    script: Callable[[str, str], Iterator[float]]  # gives a score a row
    script_rows: int


def of_rows(bench: Bench) -> Iterator[str]:
    def messages(second: int, values: Floats) -> list[bytes]:
        return [bench.message(second, values)]

    return _against_a_script(bench, _Backlog("json", 600_000, messages, scripts.scores, 100_000))


def of_readings(bench: Bench) -> Iterator[str]:
    """A message for each tag of each row."""

    def messages(second: int, values: Floats) -> list[bytes]:
        stamp = format_instant(second * SECOND)
        row = zip(bench.rows[0], values.tolist(), strict=True)
        return [msgspec.json.encode({"tag": t, "value": v, "time": stamp}) for t, v in row]

    backlog = _Backlog("reading", 60_000, messages, scripts.scores_of_readings, 10_000)
    return _against_a_script(bench, backlog)


def _against_a_script(bench: Bench, backlog: _Backlog) -> Iterator[str]:
    """The script is timed from its first score on."""
    folder, sent = bench.folder(), 0
    with bench.kafka(["backlog"], linger_ms=50) as (broker, producer):
        bench.plant(config := folder / "backlog.yaml", folder / "state", broker)
        with_payload = f"source: {{payload: {backlog.payload}, "
        config.write_text(config.read_text().replace("source: {", with_payload))
        for row, values in enumerate(bench.rows[1][: backlog.rows]):
            for message in backlog.messages(START + row, values):
                producer.send("backlog", message)
                if (sent := sent + 1) % 10_000 == 0:
                    producer.flush()
        producer.flush()

        scores = backlog.script(broker, "backlog")
        next(scores)
        clock, cpu = time.monotonic(), time.process_time()
        count = sum(1 for _ in islice(scores, backlog.script_rows)) * sent / backlog.rows
        theirs = count / (time.monotonic() - clock), count / (time.process_time() - cpu)
        del scores

        clock = time.monotonic()
        with running([*NTLSTREAM, "serve", "--config", str(config)], folder / "log") as pid:
            wait_for(folder / "state", START + backlog.rows - LATENESS - 2)
            ours = sent / (time.monotonic() - clock), sent / used(pid)[0]
    for unit, a, b in zip(("second", "CPU second"), ours, theirs, strict=True):
        yield f"messages a {unit}: {a:,.0f} against {b:,.0f}, {a / b:.1f} times"
