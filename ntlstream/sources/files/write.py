"""Writes a recording as Parquet, a reading a cell, with nothing held or filled in."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ntlstream.errors import UserError
from ntlstream.sources.recording import Recording
from ntlstream.system.durable import draft_of

_GROUP_CELLS = 1_000_000


def write_readings(recording: Recording, path: Path) -> None:
    """The file appears whole, and only its owner can read it."""
    if "time" in recording.tags:
        raise UserError(f'{path}: "time" is kept for the stamps. Map that tag under rename.')
    tags = [(tag, pa.float64()) for tag in recording.tags]
    schema = pa.schema([("time", pa.timestamp("us", "UTC")), *tags])
    size = max(_GROUP_CELLS // len(tags), 1)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft_of(path) as draft:
            draft.touch(0o600)
            with pq.ParquetWriter(draft, schema) as file:
                for start in range(0, len(recording.time), size):
                    time = recording.time[start : start + size]
                    values = np.ascontiguousarray(recording.table(start, start + size).T)
                    columns = [pa.array(own, mask=~np.isfinite(own)) for own in values]
                    file.write_table(pa.table([time, *columns], schema=schema))
    except OSError as error:  # which names the draft, not the user's file
        raise UserError(f"{path}: {error.strerror or error}. Choose another --out.") from None
