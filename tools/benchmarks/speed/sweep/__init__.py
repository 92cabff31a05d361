"""Every interface that users call, on an input and on one ten times as large, in CPU time."""

import re
from collections.abc import Iterator

from tools.benchmarks.speed.bench import Bench
from tools.benchmarks.speed.sweep import api, commands, estimators, files, payloads, refusals
from tools.benchmarks.speed.sweep.case import Case

GROUPS = (payloads, files, commands, api, estimators, refusals)


def every_interface(bench: Bench, only: str = "") -> Iterator[str]:
    """A Markdown table. `only` is a regular expression for the names in its first column."""
    yield "| Interface | Input | CPU time | Tenfold input | Times as long as | Peak MB |"
    yield "|---|---|---|---|---|---|"
    for group in GROUPS:
        for case in group.cases(bench):
            if re.search(only, case.name):
                yield f"| {case.name} | {' | '.join(_cells(case))} |"


def _cells(case: Case) -> list[str]:
    """The reference and the memory are those of the larger input."""
    if not case.cost:
        return ["", "not timed" if case.reference else "**not timed**", case.reference, "", ""]
    small = case.cost(case.size)
    large = case.cost(10 * case.size) if case.size else small
    growth = f"{_time(large.ours)}, \u00d7{large.ours / small.ours:.1f}"
    return [
        f"{case.size:,} {case.unit}" if case.size else "",
        _time(small.ours),
        growth if case.size else "",
        f"{case.reference}: {large.ours / large.reference:.1f}" if large.reference else "",
        f"{large.megabytes:,.0f}" if large.megabytes else "",
    ]


def _time(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"
