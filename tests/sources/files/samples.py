"""Three short series, and ways to write them as text and to read them back."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np

from ntlstream.sources.files.read import READ_LIMITS, read_export
from ntlstream.times import from_datetime
from tests.exports import settings, write

N = 12
TIMES = [datetime(2026, 5, 14, 6, tzinfo=UTC) + timedelta(minutes=10 * n) for n in range(N)]
A, B, C = (np.random.default_rng(m).normal(m, 1, N).round(2).tolist() for m in (10, 40, 11))
SOON = timedelta(seconds=7)


def rows(line, start=0, stop=N, hours=0):
    """`line` for each reading: {t} is its time, {u} is 7 s later, and {n} is its number."""
    fields = (
        {"t": Stamp(t := TIMES[n] + timedelta(hours=hours)), "u": Stamp(t + SOON), "n": n}
        | {"a": A[n], "b": B[n], "c": C[n], "s": 600 * n, "m": 10 * n, "e": int(t.timestamp())}
        | {"d": 46146 + (6 + n / 6) / 24, "next": Stamp(t + timedelta(minutes=10))}
        for n in range(start, stop)
    )
    return "".join(line.format(**each) + "\n" for each in fields)


class Stamp:
    def __init__(self, moment):
        self._moment = moment

    def __format__(self, spelling):
        return self._moment.strftime(spelling or "%Y-%m-%d %H:%M:%S")


def at(values, shift=timedelta(), start=0, stop=N, without=()):
    chosen = (n for n in range(start, stop) if n not in without)
    return {from_datetime(TIMES[n] + shift): values[n] for n in chosen}


def commas(text):
    return re.sub(r"(?<=[;\t])(-?\d+)\.(\d+)(?![.\d])", r"\1,\2", text)


def readings(folder, limits=READ_LIMITS, **changes):
    export = read_export([folder], settings(**changes), exploring=True, limits=limits)
    found = export.recording
    return {
        tag: {int(t): float(v) for t, v in zip(found.time, own, strict=True) if np.isfinite(v)}
        for tag, own in zip(found.tags, found.values.T, strict=True)
    }


def put(folder, files):
    for name, text in ({"data.csv": files} if isinstance(files, str) else files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write(folder, text, name)
    return folder


AB = {"a": at(A), "b": at(B)}
TWO = {"T1.a": at(A), "T2.a": at(B)}
ROOMS = {"fridge": at(A), "room": at(B)}
WIDE = "time,a,b\n" + rows("{t},{a},{b}")
EARLY = timedelta(days=-10)
