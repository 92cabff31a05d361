"""Numbers that loggers write in place of a reading, such as -9999."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.records import Floats
from ntlstream.sources.files import title
from ntlstream.sources.files.spool import Span, Spool
from ntlstream.sources.files.tables.table import Heading
from ntlstream.sources.stamps import LATEST
from ntlstream.stream.columns import MAX_TAGS
from ntlstream.stream.words import VOID

_USUAL = (-999, -999.9, -999.25, -999.99, -9999, -9999.9, -99999, -999999, -32768, -32767, 9.9e37)
_CAMPBELL = (7999, -7999, 6999, -6999)  # the ends of the range of numbers in a TOA5 file
# As likely a sensor at the end of its scale, which should raise an alert.
_DOUBTFUL = (9999, 99999, 32767, 65535)


class Marks:
    """A mark that the file or `states` declares always counts; others, far from a tag's range."""

    def __init__(self, heading: Heading, config: Config) -> None:
        self._bad = VOID if config.by_exception else np.nan
        own: dict[float, float | None] = dict.fromkeys(title.bad_marks(heading))
        for word, number in config.states.items():
            with suppress(ValueError):
                own[float(word)] = number
        is_toa5 = any("TOA5" in cells for _, cells in heading.title) or any(
            "RN" in row for row in heading.below
        )
        self._makers = _CAMPBELL if is_toa5 else ()
        self._declared = [mark for mark, number in own.items() if number is None]
        usual = [mark for mark in (*_USUAL, *self._makers, *_DOUBTFUL) if mark not in own]
        self._all, self._seen = np.array(self._declared + usual, np.float64), set[float]()

    def see(self, values: Floats) -> None:
        low, high = (extreme.reduce(values, None) for extreme in (np.fmin, np.fmax))
        for mark in self._all[(self._all >= low) & (self._all <= high)].tolist():
            if mark not in self._seen and (values == mark).any():
                self._seen.add(mark)

    def with_readings(self, spool: Spool, blocks: list[int], before: set[int]) -> set[int]:
        """The tags that still have a reading after `remove`."""
        if not self._seen:
            return before
        own = (np.unique(span.tags[np.isfinite(span.values)]) for span in _spans(spool, blocks))
        return {tag for tags in own for tag in tags.tolist()}

    def remove(self, spool: Spool, blocks: list[int], tags: list[str]) -> Iterator[str]:
        """Takes them out of a table's blocks, and says so."""
        if not self._seen:
            return
        low, high = np.full(MAX_TAGS, np.inf), np.full(MAX_TAGS, -np.inf)
        for span in _spans(spool, blocks):
            plain = np.isfinite(span.values) & ~np.isin(span.values, list(self._seen))
            np.minimum.at(low, span.tags[plain], span.values[plain])
            np.maximum.at(high, span.tags[plain], span.values[plain])
        for mark in sorted(self._seen):
            distance = np.maximum(low - mark, mark - high)
            far = (distance > abs(mark) / 2) & (distance > 2 * (high - low))
            is_bad = (far & ((high > low) | (mark in self._makers))) | (mark in self._declared)
            is_bad |= (mark < 0) & far & (high < low)  # nothing but the mark
            kept = mark in _DOUBTFUL and mark not in self._declared
            counts = np.zeros(MAX_TAGS, np.int64)
            for span in _spans(spool, blocks):
                cells = (span.values == mark) & is_bad[span.tags]
                np.add.at(counts, span.tags[cells], 1)
                if not kept:
                    span.values[cells] = self._bad
            if counts.any():
                which = f"{counts.sum():,} cells hold {mark:g}, as in {tags[counts.argmax()]}"
                yield (
                    f"{which}; if that marks a bad reading, give it null under states"
                    if kept
                    else f"{which}, and count as bad; to keep it, map it to itself in states"
                )


def _spans(spool: Spool, blocks: list[int]) -> Iterator[Span]:
    return spool.between(-LATEST, LATEST, blocks)
