"""Readings that are past their limits. A row shows only a tag's newest reading, so these are kept
beside the rows, and handed out with the row that they came before. A late one comes with the first
row that was still open.
"""

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.stream.cells import Cells, tick_numbers
from ntlstream.stream.words import VOID

_COMPACT_AT = 10_000  # readings; and then at twice as many as were left


class Breached:
    def __init__(self, config: Config) -> None:
        self._config, self._limits = config, np.empty((2, 0))
        self._cells, self._compact_at = Cells.empty(), _COMPACT_AT

    def widen(self, tags: tuple[str, ...]) -> None:
        limits = np.array([self._config.tag(tag).limits for tag in tags], np.float64).T
        self._limits = np.empty((2, 0)) if np.isnan(limits).all() else limits

    def add(self, cells: Cells) -> None:
        if self._limits.size:
            low, high = self._limits[:, cells.column]
            past = ((cells.value < low) | (cells.value > high)) & (cells.value != VOID)
            if past.any():
                self._cells = Cells.concat([self._cells, cells[past]])
                if len(self._cells) > self._compact_at:
                    self._compact_at = max(2 * len(self.waiting), _COMPACT_AT)

    @property
    def waiting(self) -> Cells:
        """Of each tag and row only the lowest and the highest, on time and late."""
        if len(cells := self._cells) > 1:
            late = cells.stamp != cells.time
            place = tick_numbers(cells.time, self._config.period) * self._limits.shape[1]
            place = 2 * (place + cells.column) + late
            ends = []
            for sign in (1, -1):
                order = np.lexsort((cells.stamp, sign * cells.value, place))
                ends.append(order[np.diff(place[order], prepend=-1) != 0])
            self._cells = cells[np.union1d(*ends)]
        return self._cells

    def take(self, until: int) -> Cells:
        if not len(self._cells):
            return self._cells
        due, self._cells = self.waiting.split(until)
        return due
