"""What it costs to refuse input that is past a limit, each in a process of its own."""

import sys
from collections.abc import Iterator
from functools import partial

from tools.benchmarks.speed.bench import NTLSTREAM, Bench
from tools.benchmarks.speed.sweep.case import Case, Cost
from tools.benchmarks.speed.sweep.process import cost_of

GOOD = "time,a\n2026-03-02 06:00:00,1\n2026-03-02 06:00:01,2\n"
DECODE = """
from ntlstream.config.inputs import PayloadSettings
from ntlstream.config.schema import Config
from ntlstream.sources.payloads.decode import MessageDecoder
from ntlstream.sources.payloads.mapper import Mapper
from ntlstream.sources.payloads.message import RawMessage
decoder = MessageDecoder(Config(plant="p", period="1s"), "t/0", Mapper(PayloadSettings()))
raise SystemExit(len(decoder.decode([RawMessage(open("input", "rb").read())], 2**62)[1]))
"""


def cases(bench: Bench) -> Iterator[Case]:
    def cost(command: list[str], start: str, filler: str, count: int, _: int) -> Cost:
        ((folder := bench.folder()) / "input").write_text(start + filler * count)
        return cost_of(command, folder, status=1)

    file = [*NTLSTREAM, "inspect", "--set", "period=1s", "input"]
    settings, message = [*NTLSTREAM, "status", "--config", "input"], [sys.executable, "-c", DECODE]
    for name, given in {
        "a file with the year 9999": (file, GOOD, "9999-12-31 23:59:59,3\n", 1),
        "a file with a 100 MB line": (file, GOOD, "1", 10**8),
        "deeply nested settings": (settings, "plant: ", "[", 10**5),
        "a message from the year 9999": (message, '{"time":"9999-12-31T00:00:00Z","a":1}', "", 0),
        "a 100 MB message": (message, "", "[", 10**8),
        "a deeply nested message": (message, "", "[", 10**6),
    }.items():
        yield Case(f"refusing {name}", cost=partial(cost, *given))
