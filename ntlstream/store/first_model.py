"""How far the history has come towards the first model, for `status`."""

from dataclasses import dataclass

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.store import history
from ntlstream.store.answers import FirstModelJson
from ntlstream.store.database import Database
from ntlstream.times import SECOND, format_duration
from ntlstream.wording import some

RECENT_ROWS = 600


@dataclass(frozen=True)
class Wait:
    rows: int  # that hold a reading
    rows_needed: int
    left: int | None  # time, at the pace of the recent rows; None if they hold no reading
    sparse_tags: tuple[str, ...]  # that most of the recent rows lack

    def to_json(self) -> FirstModelJson:
        return {
            "rows": self.rows,
            "rows_needed": self.rows_needed,
            "wait_seconds": self.left and self.left / SECOND,
            "sparse_tags": list(self.sparse_tags),
        }

    def __str__(self) -> str:
        text = f"It has {self.rows:,} of the {self.rows_needed:,} rows that it needs"
        if self.left:
            text += f", so the wait is about {format_duration(self.left)}"
        if self.sparse_tags:
            text += (
                f". Most rows lack {some(self.sparse_tags)}: raise period or their max_age, or "
                "set report_by_exception: true if only changes are sent"
            )
        return text


def wait(db: Database, config: Config, needed: int) -> Wait:
    stored = history.usable_rows(db)
    recent = history.newest_rows(config, RECENT_ROWS)
    recent = recent.with_tags(tuple(dict.fromkeys([*recent.tags, *config.named_tags])))
    pace = float(recent.has_reading.mean()) if len(recent) else 1.0
    left = int(max(needed - stored, 0) / pace) * config.period if pace else None
    lacking = 2 * np.isnan(recent.values).sum(axis=0) > len(recent)
    return Wait(stored, needed, left, tuple(recent.tags[at] for at in np.flatnonzero(lacking)))
