"""Notices a table whose rows share stamps, so that only one reading of each would be kept."""

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.sources.files.spool import Lines

_COARSE = (
    "many rows share each stamp. If a column says which device or sensor a row is of, set "
    "files.device_column. If not, export it again with the whole time of each row; spreadsheets "
    "drop seconds and digits unless told to show them."
)
_AGAIN = (
    "its stamps start again with other values, and nothing says whose they are. Save each device's "
    'rows as a file of its own, or set files.same_names to "join" to keep the larger values.'
)


class Repeats:
    """Looks at the first block, and at later rows that go back into its span."""

    def __init__(self, config: Config) -> None:
        self._period, self._joins = config.period, config.files.same_names == "join"
        self._first: Lines | None = None

    def problem(self, lines: Lines) -> str | None:
        if first := self._first:
            inside = (lines.time > first.time.min()) & (lines.time < first.time.max())
            if self._joins or not inside.any():
                return None
            inside &= np.isin(lines.tag, first.tag)
            if 3 * inside.sum() < len(first.time):
                return None
            both = Lines.joined([first, lines.take(inside)])
            return _AGAIN if _differing(both) >= max(3, inside.sum() / 2) else None
        self._first = lines
        if (count := _differing(lines)) < max(3, len(lines.time) / 3):
            return None
        beside = (np.diff(lines.time[np.argsort(lines.tag, kind="stable")]) == 0).sum()
        if 2 * beside < count and not self._joins:
            return _AGAIN
        return _COARSE if (np.diff(np.unique(lines.time)) > self._period).all() else None


def _differing(lines: Lines) -> int:
    """How many rows give another value for the tag and stamp of an earlier one."""
    order = np.lexsort((lines.time, lines.tag))
    repeats = np.flatnonzero((np.diff(lines.time[order]) == 0) & (np.diff(lines.tag[order]) == 0))
    after, before = lines.values[order[repeats + 1]], lines.values[order[repeats]]
    return int(((after != before) & np.isfinite(after) & np.isfinite(before)).any(axis=1).sum())
