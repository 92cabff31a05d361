"""The plant's own recorded history, as retraining reads it."""

from collections.abc import Sequence
from dataclasses import dataclass

from ntlstream.config.schema import Config
from ntlstream.records import Label, Rows
from ntlstream.training.history.sampling import Read, gather
from ntlstream.training.limits import max_rows


@dataclass(frozen=True)
class Past:
    read: Read
    tags: tuple[str, ...]
    first: int
    last: int
    labels: Sequence[Label]

    def sample(self, config: Config) -> Rows:
        """Of the training window, and of what has a verdict however old it is."""
        span = max(self.first, self.last - config.training_window), self.last
        judged = [
            (each.start, min(each.end, self.last))
            for each in self.labels
            if each.verdict in ("fault", "normal")
        ]
        most = int(0.9 * max_rows(len(self.tags)))  # the rest is for what a bundle remembers
        return gather(self.read, span, config.period, most, judged).with_tags(self.tags)
