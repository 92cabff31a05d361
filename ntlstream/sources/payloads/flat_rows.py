"""A fast path for the commonest messages: flat JSON rows that all have the same names.

It gives up on anything else, which the mapper then reads.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from ntlstream.records import Floats

MAX_NAMES = 1_000  # msgspec searches them all for each name that comes out of order


class FlatRows:
    def __init__(self, time_field: str, names: list[str]) -> None:
        """Raises ValueError for a name that JSON must escape."""
        self.names = names
        fields: list[Any] = [(f"n{place}", float | bool | None) for place in range(len(names))]
        written = dict(zip((field for field, _ in fields), names, strict=True))
        row = msgspec.defstruct(
            "Row",
            [("stamp", str | int | float), *fields],
            rename=written | {"stamp": time_field},
            forbid_unknown_fields=True,
            gc=False,
        )
        self._decode = msgspec.json.Decoder(row).decode

    def read(self, messages: Sequence[bytes]) -> tuple[list[object], Floats] | None:
        """Each one's stamp as written, and its values in the order of `names`; null is NaN."""
        try:
            cells = list(chain.from_iterable(map(astuple, map(self._decode, messages))))
        except (msgspec.DecodeError, UnicodeError):
            return None
        stamps = cells[:: 1 + len(self.names)]
        del cells[:: 1 + len(self.names)]
        return stamps, np.fromiter(cells, np.float64, len(cells))
