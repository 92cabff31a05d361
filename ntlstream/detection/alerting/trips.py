"""A stop that nobody planned is an anomaly, which lasts until the plant runs again.

`running.planned` says which stops are meant. Without it, history's timetable does, if it has one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ntlstream.config.schema import Config
from ntlstream.detection.alerting.outcome import Outcome, caused_by, new_alert
from ntlstream.detection.features.running import Halts, Stops, holds
from ntlstream.detection.stored import stored
from ntlstream.records import Alert, Evidence, Resolution, Rows, Verdict
from ntlstream.wording import moment


@dataclass
class Trip:
    area: str = stored("area")
    alert: Alert = stored("alert")


@dataclass
class Trips:
    open: list[Trip] = stored("open", [])

    def follow(
        self,
        rows: Rows,
        row: int,
        halts: Mapping[str, Halts],
        stops: Stops,
        config: Config,
        model: str,
        outcome: Outcome,
    ) -> None:
        """Call it for each row where an area stops or starts."""
        tick = int(rows.time[row])
        for trip in list(self.open):
            if trip.area not in halts or not halts[trip.area].stopped[row]:
                self._close(trip, tick - config.period, "recovered", outcome)
        for area, own in halts.items():
            if not own.begins[row] or (area and "" in halts and halts[""].stopped[row]):
                continue
            planned = config.runs[area].planned
            if (
                holds(planned, rows[row : row + 1])[0] == 0
                if planned
                else stops.is_untimely(area, tick, config)
            ):
                alert = _alert(rows[row - 1 : row + 1], area, config, model)
                self.open.append(Trip(area, outcome.tell(alert)))

    def accept(self, verdicts: Mapping[str, Verdict], tick: int, outcome: Outcome) -> None:
        for trip in list(self.open):
            if verdicts.get(trip.alert.id) in ("normal", "unfit"):
                self._close(trip, tick, "accepted", outcome)

    def _close(self, trip: Trip, tick: int, why: Resolution, outcome: Outcome) -> None:
        self.open.remove(trip)
        outcome.close(trip.alert, tick, why)


def _alert(rows: Rows, area: str, config: Config, model: str) -> Alert:
    """From the last row that it ran in, and the next."""
    run, tick = config.runs[area], int(rows.time[1])
    before, now = rows.with_tags(run.when.tags).values
    column = int((before != now).argmax())
    tag, usual = run.when.tags[column], float(before[column])
    evidence = Evidence(
        tag, 1, "stopped", float(now[column]), usual, usual, config.tag(tag).unit, tick, tick, True
    )
    why = "without being planned" if run.planned else "outside its usual times"
    summary = f"{area or 'The plant'} stopped at {moment(tick)} {why}: no longer {run.when.text}"
    alert = new_alert(config, "anomaly", tick, tick, model, f"stop of {area}")
    alert = replace(alert, evidence=(evidence,), summary=summary, severity="critical")
    return replace(alert, causes=((tag, area),)) if area else caused_by(alert, [tag], config)
