"""Checks the rows that training is given, and cuts them down to what it can hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ntlstream.config.calculated import resting_on
from ntlstream.config.schema import Config
from ntlstream.detection.features.running import while_running, with_stops
from ntlstream.detection.features.trailing import streak, widen
from ntlstream.detection.profile import LARGEST, WARM_UP
from ntlstream.errors import UserError
from ntlstream.records import Flags, Label, Rows, Verdict
from ntlstream.times import format_duration
from ntlstream.training.history.glitches import FEWEST_READINGS, glitches
from ntlstream.training.history.sampling import gather, reader, with_breaks
from ntlstream.training.limits import MAX_TAGS, MIN_ROWS, max_rows

_BEFORE, _AFTER = 4, 8  # rows left out around a fault: it is seen late, and it fades slowly


@dataclass(frozen=True)
class History:
    config: Config
    rows: Rows  # without the values of whatever is stopped
    usable: Flags  # has enough readings, and nobody has called it unfit
    fault: Flags  # as people have said
    sound: Flags  # as people have said, or a model that is calm about it
    vouched: Flags  # sound, and its like must not alert, so features are widened to cover it
    normal: Flags  # sound, or familiar: it is not doubted
    suspect: Flags  # as an earlier model has said
    glitchy: list[str]  # tags that had readings left out
    steady: tuple[str, ...] = ()  # tags that did not wander, as an earlier model has said

    @classmethod
    def prepare(cls, rows: Rows, config: Config, labels: Sequence[Label]) -> "History":
        if len(rows.tags) > MAX_TAGS:
            raise UserError(
                f"The history has {len(rows.tags):,} tags, and a model takes {MAX_TAGS:,}. List "
                "the ones to watch under tags with other_tags: ignore, or split the plant."
            )
        rows, glitchy = _cleaned(usable_values(rows, config, labels), config, labels)
        read = rows.has_reading
        present = (~np.isnan(rows.values) | rows.is_stopped).sum(1)
        usable = read & (2 * present >= np.median(present[read] if read.any() else 1))
        familiar = marked(rows, labels, "familiar")
        # A model that was trained on the fewest rows keeps fewer still, having left out its faults.
        fewest = MIN_ROWS // 2 if familiar.sum() >= MIN_ROWS // 2 else MIN_ROWS
        _check(usable, rows, fewest, config, " in which the plant runs" if config.runs else "")
        fault, sound, suspect, unfit = (
            marked(rows, labels, verdict) for verdict in ("fault", "normal", "suspect", "unfit")
        )
        # A review asks about the oddest windows, such as a fault's aftermath. To cover one would
        # blunt its tags a hundredfold.
        vouched = sound & marked(rows, [each for each in labels if not each.reviewed], "normal")
        normal = sound | familiar
        _check(
            usable & ~unfit & ~fault & ~suspect,
            rows,
            fewest,
            config,
            " outside alerts and maintenance",
        )
        usable &= ~unfit
        fault, sound, vouched, normal, suspect = usable & [fault, sound, vouched, normal, suspect]
        return cls(config, rows, usable, fault, sound, vouched, normal, suspect, glitchy)

    def clear_of(self, latent: Flags) -> Flags:
        """The rows to learn as normal. A fault's edges are unsure, and its effects outlast it."""
        faults = latent | self.fault
        after = widen(faults, 1, _AFTER, np.logical_or)
        near = widen(after[::-1], 1, _BEFORE, np.logical_or)[::-1]
        return np.asarray(self.usable & ~faults & (~near | self.normal))


def usable_values(rows: Rows, config: Config, labels: Sequence[Label]) -> Rows:
    """Without what is stopped, and without the tags that a label calls unfit."""
    if unfit := [each for each in labels if each.tags and each.verdict == "unfit"]:
        rows = replace(rows, values=rows.values.copy())
        for label in unfit:
            rows.values[
                _span(rows, label), np.isin(rows.tags, [*resting_on(label.tags, config)])
            ] = np.nan
    return while_running(with_stops(rows, config))


def _cleaned(rows: Rows, config: Config, labels: Sequence[Label]) -> tuple[Rows, list[str]]:
    if len(rows) > (most := max_rows(len(rows.tags))):
        rows = gather(reader(rows), (rows.time[0], rows.time[-1]), config.period, most)
    rows = with_breaks(rows, config.period)
    values = rows.values.clip(-LARGEST, LARGEST)
    if len(rows) < MIN_ROWS:
        return rows, []
    values[:, (~np.isnan(values)).sum(0) < FEWEST_READINGS] = np.nan
    wrong = glitches(values) & (config.training.strategy != "blind")
    wrong[marked(rows, labels, "normal", "familiar", "fault", "suspect")] = False
    values[wrong] = np.nan
    return replace(rows, values=values), [rows.tags[tag] for tag in np.flatnonzero(wrong.any(0))]


def marked(rows: Rows, labels: Sequence[Label], *verdicts: Verdict) -> Flags:
    flags = np.zeros(len(rows), bool)
    for label in labels:
        if not (label.tags and label.verdict == "unfit"):
            flags[_span(rows, label)] = label.verdict in verdicts
    return flags


def _span(rows: Rows, label: Label) -> slice:
    return slice(*rows.time.searchsorted([label.start, label.end + 1]))


def _check(usable: Flags, rows: Rows, fewest: int, config: Config, where: str) -> None:
    count = int(usable.sum())
    if count < fewest:
        raise UserError(
            f"Too little data to train on: {count:,} rows{where}, where {MIN_ROWS} are needed "
            f"({format_duration(MIN_ROWS * config.period)} at a period of "
            f"{format_duration(config.period)}). Give a longer recording, or set a shorter period."
        )
    if (usable & (streak(usable | rows.is_stopped.all(1)) >= 3 * WARM_UP)).sum() < fewest / 2:
        raise UserError(
            f"The data is too broken up to train on: few of its {count:,} rows{where} lie in "
            "unbroken runs. If readings come less often than the period, raise period or max_age."
        )
