"""Damages the tests' sample messages and files at random, and feeds them to our own decoders.

Each must be read or refused with a message. Run it as `python -m tools.fuzz_inputs`.
"""

import argparse
import faulthandler
import json
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ntlstream.errors import UserError
from ntlstream.sources.files.read import read_export
from ntlstream.sources.payloads.cache import DiskCache

HANG_SECONDS = 20
SCRAPS = [
    *(bytes([byte]) for byte in b'\0\xff\n\r\t"\\,;= []{}-.:/e9'),
    *(b"null", b"NaN", b"1e999", b"9999", b"9" * 400, b"{}", b"[]", b"\\ud800", b"[" * 2000),
    *("\u0663".encode(), "\u00b2".encode(), b"Bad", b"time", b"\xff" * 9 + b"\x01"),
]


def damaged(sample: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, other = rng.randrange(len(sample) + 1), rng.randrange(len(sample) + 1)
        scrap = rng.choice([rng.choice(SCRAPS), rng.randbytes(1), sample[other : other + 12], b""])
        sample = sample[:at] + scrap + sample[at + rng.choice([0, 0, 1, 1, 4, 30]) :]
    return sample


def _targets(folder: Path) -> Iterator[tuple[bytes, Callable[[bytes], bool]]]:
    """Each sample, with what feeds it in and tells whether all of it was read."""
    messages, files = (
        import_module("tests.messages"),
        import_module("tests.sources.files.test_read"),
    )

    def decode(config: Any, before: list[Any], value: bytes) -> bool:
        return not messages.decoded(config, [*before[:-1], replace(before[-1], value=value)])[1]

    def read(config: Any, content: bytes) -> bool:
        (folder / "sample").write_bytes(content)
        read_export([folder / "sample"], config, exploring=True)
        return True

    for name, (extra, sent) in messages.SHAPES.items():
        config = messages.settings({"format": name} | extra, state_dir=folder)
        yield sent[-1].value, partial(decode, config, sent)

    # The schema is on disk and the damage spares its id, so that no registry is asked.
    url, record = "http://127.0.0.1:1", messages.avro({"time": 1, "LT101": 1.5, "P101": True})
    answer = json.dumps({"schema": json.dumps(messages.SCHEMA)}).encode()
    DiskCache(folder / "avro", read_only=False).save(f"{url} 7", answer)
    avro = messages.settings({"format": "avro", "registry": {"url": url}}, state_dir=folder)
    yield record.value[5:], lambda body: decode(avro, [record], record.value[:5] + body)

    for number, text in enumerate(files.TWINS.values()):
        zone = ("UTC", "Europe/Berlin")[number % 2]
        config = files.settings(files={"timezone": zone}, report_by_exception=number % 3 == 0)
        yield text.encode(), partial(read, config)


def fuzz(folder: Path, rounds: int, seed: int) -> Counter[str]:
    rng, outcomes = random.Random(seed), Counter[str]()
    for sample, feed in _targets(folder):
        for _ in range(rounds):
            content = damaged(sample, rng)
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True, file=sys.__stderr__ or 2)
            try:
                outcomes["read" if feed(content) else "refused"] += 1
            except UserError:
                outcomes["refused"] += 1
            except Exception as error:
                error.add_note(f"on {content[:1000]!r}")
                raise
            finally:
                faulthandler.cancel_dump_traceback_later()
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2_000, help="for each sample")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        outcomes = fuzz(Path(folder), options.rounds, options.seed)
    print(f"{outcomes['read']:,} read, {outcomes['refused']:,} refused; no crash and no hang")


if __name__ == "__main__":
    main()
