"""Spares each command the work of giving back memory that it is about to need again."""

import atexit
import gc
import sys
from functools import cache

_FIRST_FULL_AFTER = 150  # collections of the middle generation; all imports take under 100


def keep_freed_memory() -> None:
    """Or the arrays of each batch of rows are paged in anew, which takes a fifth of scoring's time.

    glibc keeps up to twice the largest block that has been freed. This one is never touched.
    """
    bytes(16 << 20)


@cache
def put_off_full_collections() -> None:
    """They would take a quarter of the start-up.

    The first waits until the imports are over, and the one at exit is left out.
    """
    usual = gc.get_threshold()

    def as_usual(phase: str, info: dict[str, int]) -> None:
        if info["generation"] == 2:
            gc.set_threshold(*gc.get_threshold()[:2], usual[2])
            gc.callbacks.remove(as_usual)

    gc.set_threshold(*usual[:2], _FIRST_FULL_AFTER)
    gc.callbacks.append(as_usual)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # training imports it, and it prints what it finds left over
        gc.freeze()
