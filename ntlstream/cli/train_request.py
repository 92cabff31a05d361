"""What `train` is asked to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING

from ntlstream.cli.options import instant
from ntlstream.errors import UserError
from ntlstream.records import FOREVER, Rows
from ntlstream.wording import between

if TYPE_CHECKING:
    from ntlstream.config.schema import Config
    from ntlstream.training.history.past import Past
    from ntlstream.training.history.told import Told

Spans = list[tuple[int, int]]


@dataclass(frozen=True)
class Request:
    files: Sequence[Path] = ()
    labels: Path | None = None
    exclude: Path | None = None
    start: str | None = None
    end: str | None = None
    drop: Sequence[str] = ()

    def read(
        self, config: "Config", past: "Past", watched: Sequence[str]
    ) -> tuple[Rows | None, "Told"]:
        """The rows to train on afresh, if any are named, and what is said about the history."""
        from ntlstream.training.history.told import Told

        faults, excluded = (_spans(each, config) for each in (self.labels, self.exclude))
        start, end = (
            default if text is None else instant(text, config)
            for text, default in ((self.start, -FOREVER), (self.end, FOREVER))
        )
        if end < start:
            raise UserError("--to is before --from. Swap them.")
        rows = None
        if self.files:
            rows, marked = _recorded(self.files, config)
            if faults:
                _check_meets(rows, faults, f"{self.labels}: no fault lies within the rows")
            faults = (faults or []) + marked
            _check_meets(rows, [(start, end)], "--from and --to leave none of the rows")
            rows = rows[(start <= rows.time) & (rows.time <= end)]
        elif past.tags and (end < past.first or past.last < start):
            raise UserError(
                _outside("--from and --to leave none of the rows", past.first, past.last)
            )
        _check_dropped(self.drop, {*watched, *past.tags, *(rows.tags if rows else ())}, config)
        return rows, Told(
            faults, excluded, self.drop, start if self.start else None, end if self.end else None
        )


def _check_dropped(tags: Sequence[str], known: set[str], config: "Config") -> None:
    for tag in tags:
        if tag not in known:
            raise UserError(f'--drop: no tag is named "{tag}". `ntlstream tags list` shows them.')
        for place, formula in config.formulas.items():
            if tag in formula.tags or place == f"calculated.{tag}":
                raise UserError(
                    f'--drop: "{tag}" is in {place}. Take it out of the settings first.'
                )


def _recorded(files: Sequence[Path], config: "Config") -> tuple[Rows, Spans]:
    """Also the faults that their label column marks."""
    from ntlstream.detection.features.trailing import runs
    from ntlstream.sources.files.read import read_recording

    recording = read_recording(files, config)
    rows = recording.rows(config)
    marked = rows.time[runs(recording.labels_at(rows.time) == 1)]
    return rows, [(first, last) for first, last in marked.tolist()]


def _spans(path: Path | None, config: "Config") -> Spans | None:
    """Each covers the rows that hold its readings, so that none falls between two ticks."""
    from ntlstream.sources.files.read import read_intervals

    if path is None:
        return None
    period = config.period
    return [
        (start, -(-end // period) * period) for start, end in read_intervals(path, config).tolist()
    ]


def _check_meets(rows: Rows, spans: Spans, problem: str) -> None:
    if len(rows) and not any(
        start <= rows.time[-1] and rows.time[0] <= end for start, end in spans
    ):
        raise UserError(_outside(problem, int(rows.time[0]), int(rows.time[-1])))


def _outside(problem: str, first: int, last: int) -> str:
    span = between(first, last, UTC)
    return f"{problem}, which are from {span}. Check the times, and files.timezone."
