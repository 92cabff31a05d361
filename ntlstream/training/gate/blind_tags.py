"""Finds the tags on which a candidate has gone blind, which a share of all faults would not show.

Each tag is stepped up and down, by a few times what the active bundle needs to see it.
"""

from dataclasses import replace
from itertools import compress

import numpy as np

from ntlstream.detection.bundle import Bundle
from ntlstream.detection.features.baseline import Baseline
from ntlstream.detection.profile import WINDOW
from ntlstream.records import Floats, Ints, Rows
from ntlstream.training.networks.examples import fault_unit

_STEP = 5  # times the unit of injected faults, which is about the least that a model sees
_BLUNTER = 4.0  # nats: it would take a step nearly three times as large. Less may be chance
_LASTS, _APART = 16, 48  # rows
_MOST_TURNS = 64  # on a wider plant several tags are stepped at once, which bounds the time


def blind_tags(
    new: Bundle, old: Bundle, levels: tuple[float, float], rows: Rows, calm: Ints
) -> list[str]:
    """Those whose steps the old bundle sees each time, and the new one never.

    `calm` counts the quiet rows up to each row.
    """
    profile, ends = old.ensemble.profile, np.flatnonzero(calm >= _APART) + 1
    tags = [tag for tag, own in zip(old.tags, profile.kinds.watched, strict=True) if own]
    tags = [tag for tag in tags if tag in rows.tags and tag in new.tags]
    sizes = dict(zip(old.tags, _STEP * fault_unit(profile) * profile.scaler.unit, strict=True))
    counting = dict(zip(old.tags, profile.kinds.counting, strict=True))
    above, rng = np.zeros((2, 2, len(tags))), np.random.default_rng(0)
    for turn in range(min(len(tags), _MOST_TURNS) if len(ends) else 0):
        own = tags[turn::_MOST_TURNS]
        columns = [rows.tags.index(tag) for tag in own]
        read = ends[~np.isnan(rows.values[ends - 1][:, columns]).all(1)]
        ramps = np.where([counting[tag] for tag in own], np.arange(1, _LASTS + 1)[:, None], 1)
        for trial, end in enumerate(rng.choice(read, 2).tolist() if len(read) else []):
            run = rows[:end][-WINDOW - _LASTS :]
            values = run.values.copy()
            values[-_LASTS:, columns] += (-1) ** trial * ramps * [sizes[tag] for tag in own]
            for place, (bundle, level) in enumerate(zip((new, old), levels, strict=True)):
                scores = _scores(bundle, replace(run, values=values), own)
                above[place, trial, turn::_MOST_TURNS] = scores - level
    blind = (above[0] < 0) & (above[1] >= np.maximum(above[0] + _BLUNTER, 0))
    return list(compress(tags, blind.all(0).tolist()))


def _scores(bundle: Bundle, rows: Rows, tags: list[str]) -> Floats:
    """By each tag's own evidence, as if it were the only one that is wrong."""
    ensemble, baseline = bundle.ensemble, Baseline.new(len(bundle.tags))
    evidence = ensemble.assess(rows.with_tags(bundle.tags), _LASTS, baseline).evidence
    own: Floats = evidence[:, [bundle.tags.index(tag) for tag in tags]].astype(np.float64)
    return np.asarray(np.quantile(ensemble.calibration(own), 0.75, axis=0))
