"""What a watch keeps from row to row, and what is done with that before there is a model."""

from dataclasses import dataclass

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.detection.alerting.excursions import Turn
from ntlstream.detection.alerting.outcome import Outcome
from ntlstream.detection.alerting.said import Said
from ntlstream.detection.alerting.stretch import LOOKS_BACK
from ntlstream.detection.alerting.tracker import TrackerState
from ntlstream.detection.alerting.wear import Wear
from ntlstream.detection.features.baseline import Baseline
from ntlstream.detection.features.running import Stops
from ntlstream.detection.outages import Outages
from ntlstream.detection.profile import WINDOW
from ntlstream.detection.stored import stored
from ntlstream.records import FOREVER, Breaches, Rows, Scores, Status

CONTEXT = WINDOW + LOOKS_BACK  # rows before the next one that a watch may read


@dataclass
class WatchState:
    """All that is kept of the rows so far, but for the last `CONTEXT` rows themselves."""

    model: str | None = stored("model", None)  # that the baseline belongs to
    tags: list[str] = stored("tags", [])
    baseline: Baseline = stored("baseline", Baseline.new(0))
    tick: int | None = stored("tick", None)  # of the newest row
    tracker: TrackerState = stored("tracker", TrackerState())
    wear: Wear = stored("wear", Wear())
    outages: Outages = stored("outages", Outages())
    # The newest rows, if they were scored ahead and it has yet to follow them (lookahead.py), and
    # the open anomalies that operators had confirmed by then.
    behind: int = stored("behind", 0)
    confirmed: list[str] = stored("confirmed", [])

    @property
    def said_before(self) -> Said:
        """All that operators had said which bears on the rows that it is `behind` by."""
        suspended = [tag for tag, until in self.outages.suspended.items() if until == FOREVER]
        return Said(dict.fromkeys(self.confirmed, "fault"), {}, suspended)

    def suspend(self, config: Config, said: Said, outcome: Outcome) -> set[str]:
        """Returns the suspended tags. Their limits are let go, as are those no longer set."""
        limits = self.tracker.limits
        tags = self.outages.suspend(said.suspended, self.tick or limits.excursions.tick, config)
        if limits.alert_of:
            limits.release(tags, "suspended", outcome)
            unset = {tag for tag in limits.alert_of if not config.tag(tag).has_limits}
            limits.release(unset, "accepted", outcome)
        return tags

    def limit_turns(
        self, config: Config, rows: Rows, count: int, breaches: Breaches, stops: Stops
    ) -> list[Turn]:
        excursions = self.tracker.limits.excursions
        return excursions.turns(config, rows, count, breaches, stops, self.outages.suspended)


def follow_limits(
    config: Config, state: WatchState, rows: Rows, count: int, breaches: Breaches, said: Said
) -> tuple[Scores, Outcome]:
    """`Watch.follow` for a plant that has no model yet."""
    outcome, start = Outcome(), len(rows) - count
    state.suspend(config, said, outcome)
    alerting = np.full(count, state.tracker.alerting)
    if count and any(each.has_limits for each in config.tags.values()):
        marked, _ = state.outages.mark(rows, config, CONTEXT)
        for turn in state.limit_turns(config, marked, count, breaches, Stops()):
            state.tracker.limits.turn(turn, state.tracker.open, config, None, outcome)
            alerting[turn.row - start :] = state.tracker.alerting
    unknown, status = np.full(count, np.nan), np.full(count, Status.NO_MODEL, np.uint8)
    return Scores(rows.time[start:], unknown, unknown, alerting, status, None), outcome
