"""Each command as a process of its own, on recordings or on a plant with so many rows stored."""

import shlex
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache, partial

import click
from pyarrow import csv

from ntlstream.cli.main import main
from tools.benchmarks.speed.bench import NTLSTREAM, Bench
from tools.benchmarks.speed.hook import webhook
from tools.benchmarks.speed.sweep import stored
from tools.benchmarks.speed.sweep.case import Case, Cost
from tools.benchmarks.speed.sweep.files import table_of
from tools.benchmarks.speed.sweep.process import cost_of
from tools.broker import Broker, free_port

_SUSPEND = "tags suspend {tag} --for 1h --reason r"
# Of several in a line, the last is timed.
LINES = (
    "ack {id}",
    "alerts",
    "alerts --json",
    "alerts --since {end}",
    "backtest rows.csv --out out",
    "backup --out copy",
    "replay rows.csv --yes; check",
    "explain {id}",
    "export --out out.parquet",
    "feedback {id} --false",
    "init rows.csv --out new.yaml",
    "inspect rows.csv",
    "inspect rows.csv --out out.parquet",
    "models list",
    "models promote {older}",
    "models promote {older}; models release",
    "models rollback",
    "models show",
    "note {id} text",
    "notify-test",
    "rejected",
    "replay rows.csv --yes",
    "report --from {start} --to {end} --out out.html",
    "backup --out copy; restore copy",
    "review",
    "silence --tag {tag} --for 1h --reason r",
    "status",
    "tags list",
    _SUSPEND,
    _SUSPEND + "; tags resume {tag}",
    "tokens add a",
    "tokens list",
    "tokens add a; tokens revoke a",
)
ELSEWHERE = {"serve": "by backlog, delay and plants", "demo": "it is train and backtest"}
_REPLAYED_ROWS = 2_000


def cases(bench: Bench) -> Iterator[Case]:
    with ExitStack() as stack:

        @cache
        def broker() -> str:
            return stack.enter_context(Broker(bench.folder(), free_port())).address

        def cost(line: str, rows: int) -> Cost:
            plant = stored.stored(bench, stored.ROWS if "replay" in line else rows)
            kafka = f"bootstrap_servers: [{broker() if 'replay' in line else '127.0.0.1:9'}]"
            source = f"source: {{kafka: {{{kafka}, topics: [{bench.folder().name}]}}}}"
            folder = plant.copy(bench, f"{source}\n{hook.setting}").parent
            if "rows.csv" in line:
                csv.write_csv(table_of(rows, attacks=True), folder / "rows.csv")
            commands = map(shlex.split, line.format_map(plant.names).split(";"))
            return [cost_of([*NTLSTREAM, *each], folder) for each in commands][-1]

        hook, known = stack.enter_context(webhook()), list(_names(main))
        yield Case("command --help", cost=lambda _: cost_of([*NTLSTREAM, "--help"], bench.scratch))
        yield Case("command train", stored.TRAINING_ROWS, "rows", partial(stored.train, bench))
        for name in sorted(set(known) - {"train"}):
            own = [line for line in LINES if f"{line.split('; ')[-1]} ".startswith(f"{name} ")]
            if not own:
                yield Case(f"command {name}", reference=ELSEWHERE.get(name, ""))
            for line in own:
                options = [each for each in line.split() if each not in own[0].split()]
                rows = _REPLAYED_ROWS if "replay" in line else stored.ROWS
                yield Case(
                    " ".join(["command", name, *options[:1]]), rows, "rows", partial(cost, line)
                )


def _names(group: click.Group) -> Iterator[str]:
    for name, command in group.commands.items():
        inside = _names(command) if isinstance(command, click.Group) else [""]
        yield from (f"{name} {each}".strip() for each in inside)
