"""Trains a model in place of one from an earlier release, whose detector no longer exists."""

from dataclasses import replace

from ntlstream.config.schema import Config
from ntlstream.detection.bundle import Bundle
from ntlstream.records import Label, Rows
from ntlstream.training import suite
from ntlstream.training.history import repeats
from ntlstream.training.history.labels import surroundings
from ntlstream.training.history.past import Past
from ntlstream.training.history.sampling import joined, rare_spans_among
from ntlstream.training.history.told import Told
from ntlstream.training.limits import MIN_ROWS


def upgrade(
    config: Config,
    kept: Rows,
    past: Past,
    progress: suite.Progress = suite.quietly,
    told: Told | None = None,
) -> Bundle:
    """Learns the old model's tags from the rows that it `kept` and from the stored history."""
    told = told or Told()
    past, kept = replace(past, labels=told.among(past.labels)), told.kept(kept)
    stored = replace(past, tags=kept.tags).sample(config) if past.tags else kept[:0]
    rows = joined(stored, kept)
    rows = repeats.marked_as_held(rows, repeats.read_slowly(rows))
    # The old model took its rows for normal. What is rare among them is not doubted again, as in
    # any retraining, and nor is any of them if there are none to spare.
    familiar = rare_spans_among(rows, kept, config.period)
    if len(kept) < MIN_ROWS:
        familiar = [(int(kept.time[0]), int(kept.time[-1]))]
    labels = [Label(*span, "familiar") for span in familiar]
    labels += [*surroundings(past.labels, rows, config.period), *past.labels]
    return told.noted(suite.train(rows, config, progress, labels), past.labels)
