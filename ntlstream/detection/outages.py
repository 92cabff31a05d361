"""Takes out of judgement what is stopped, and the tags that an operator has suspended."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from ntlstream.config.calculated import resting_on
from ntlstream.config.schema import Config
from ntlstream.detection.features.running import NEVER, Halts, with_stops
from ntlstream.detection.stored import stored
from ntlstream.records import FOREVER, Rows


@dataclass
class Outages:
    # By area: when it last halted and last ran, before the rows that are still read.
    halted: dict[str, list[int]] = stored("halted", {})
    suspended: dict[str, int] = stored("suspended", {})  # by tag: up to which tick

    def suspend(self, tags: Collection[str], tick: int, config: Config) -> set[str]:
        """Those that are not among the `tags` resume after this tick. Adds what rests on them."""
        out = resting_on(tags, config) if tags else set()
        self.suspended = {tag: min(until, tick) for tag, until in self.suspended.items()}
        self.suspended |= dict.fromkeys(sorted(out), FOREVER)
        return out

    def mark(self, rows: Rows, config: Config, kept: int) -> tuple[Rows, dict[str, Halts]]:
        """The last `kept` rows come again with the next ones."""
        self.suspended = {tag: at for tag, at in self.suspended.items() if at >= rows.time[0]}
        if self.suspended:
            until = [self.suspended.get(tag, -FOREVER) for tag in rows.tags]
            rows = replace(rows, values=np.where(rows.time[:, None] <= until, np.nan, rows.values))
        halts = {
            area: Halts.of(rows, config, area, self.halted.get(area, NEVER)) for area in config.runs
        }
        if len(rows) > kept:
            self.halted = {
                area: [int(own.halted[-kept - 1]), int(own.ran[-kept - 1])]
                for area, own in halts.items()
            }
        return with_stops(rows, config, halts), halts
