"""A stop that nobody planned is an anomaly, which lasts until the plant runs again.

`running.planned` says which stops are meant. Without it, history's timetable does, if it has one.
A stop that lasts far longer than any before is not meant either.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.detection.alerting.outcome import Outcome, caused_by, new_alert
from ntlstream.detection.features.running import Halts, Stops, holds
from ntlstream.detection.features.trailing import held
from ntlstream.detection.stored import stored
from ntlstream.records import FOREVER, Alert, Evidence, Flags, Ints, Resolution, Rows, Verdict
from ntlstream.wording import zoned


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
        """Call it for each of the `turns` at least."""
        tick = int(rows.time[row])
        for trip in list(self.open):
            if (own := halts.get(trip.area)) is None or not (own.stopped[row] or own.down[row]):
                self._close(trip, tick - config.period, "recovered", outcome)
        for area, own in halts.items():
            with_the_plant = area and "" in halts and halts[""].down[row]
            if not own.down[row] or with_the_plant or any(t.area == area for t in self.open):
                continue
            if why := _unplanned(rows, row, area, own, stops, config):
                alert = _alert(rows[: row + 1], area, own, why, config, model)
                self.open.append(Trip(area, outcome.tell(alert)))

    def accept(self, verdicts: Mapping[str, Verdict], tick: int, outcome: Outcome) -> None:
        for trip in list(self.open):
            if verdicts.get(trip.alert.id) in ("normal", "unfit"):
                self._close(trip, tick, "accepted", outcome)

    def _close(self, trip: Trip, tick: int, why: Resolution, outcome: Outcome) -> None:
        self.open.remove(trip)
        outcome.close(trip.alert, tick, why)


def turns(rows: Rows, halts: Mapping[str, Halts], stops: Stops) -> list[int]:
    """The rows where an area stops, starts, or has stood for too long."""
    changed = np.zeros(len(rows) - 1, bool)
    for area, own in halts.items():
        changed |= np.diff([own.stopped, own.down, _overlong(rows.time, own, stops, area)]).any(0)
    return list((np.flatnonzero(changed) + 1).tolist())


def _overlong(time: Ints, own: Halts, stops: Stops, area: str) -> Flags:
    return np.asarray(own.down & (own.ran > -FOREVER) & (time - own.ran > stops.allowed(area)))


def _unplanned(rows: Rows, row: int, area: str, own: Halts, stops: Stops, config: Config) -> str:
    """Why a stop is, if that shows in this row."""
    tick, ran, planned = int(rows.time[row]), int(own.ran[row]), config.runs[area].planned
    if not own.begins[row]:
        overlong = _overlong(rows.time, own, stops, area)
        return "has stood far longer than usual" * bool(row and overlong[row] > overlong[row - 1])
    if planned and not np.isnan(meant := holds(planned, rows[row : row + 1])[0]):
        return "stopped without being planned" * bool(meant == 0)
    return "stopped at an unusual time" * stops.is_untimely(area, ran, tick, config)


def _alert(rows: Rows, area: str, own: Halts, why: str, config: Config, model: str) -> Alert:
    """At the last of the rows."""
    run, tick, ran = config.runs[area], int(rows.time[-1]), int(own.ran[len(rows) - 1])
    values = held(rows.with_tags(run.when.tags).values)
    column = int((values[-2] != values[-1]).argmax())
    tag, value = run.when.tags[column], float(np.nan_to_num(values[-1, column]))
    evidence = Evidence(
        tag, 1, "stopped", value, value, value, config.tag(tag).unit, tick, tick, True
    )
    when = zoned(ran, config.zone)
    summary = f"{area or 'The plant'} {why}: {run.when.text} last held at {when}"
    alert = new_alert(config, "anomaly", tick, tick, model, f"stop of {area}")
    alert = replace(alert, evidence=(evidence,), summary=summary, severity="critical")
    return replace(alert, causes=((tag, area),)) if area else caused_by(alert, [tag], config)
