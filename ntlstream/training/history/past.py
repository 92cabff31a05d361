"""The plant's own recorded history, as retraining reads it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ntlstream.config.calculated import with_calculated
from ntlstream.config.schema import Config
from ntlstream.detection.features.running import with_stops
from ntlstream.records import Label, Rows
from ntlstream.training.history.sampling import Read, Span, gather
from ntlstream.training.limits import max_rows


@dataclass(frozen=True)
class Past:
    read: Read
    tags: tuple[str, ...]
    first: int
    last: int
    labels: Sequence[Label]

    def rows(self, config: Config, start: int, end: int) -> Rows:
        """With calculated tags and stops, as the settings have them now."""
        grace = max((run.grace for run in config.runs.values()), default=0)
        rows = with_stops(with_calculated(self.read(start - grace, end), config), config)
        return rows[int(rows.time.searchsorted(start)) :]

    def sample(self, config: Config, span: Span | None = None, known: Span | None = None) -> Rows:
        """Of a span, by default the training window, and of what has a verdict, however old.

        What is rare in the `known` span is not sought, since a model's memory has it.
        """
        judged = [
            (each.start, min(each.end, self.last))
            for each in self.labels
            if each.verdict in ("fault", "normal")
        ]
        start, end = span or (self.last - config.training_window, self.last)
        span = max(start, self.first), min(end, self.last)
        most = int(0.9 * max_rows(len(self.tags)))  # the rest is for a bundle's memory
        since = known[1] if known and known[0] <= span[0] + config.period else None
        read = partial(self.rows, config)
        return gather(read, span, config.period, most, judged, since=since).with_tags(self.tags)
