"""Gathers a span's facts from one commit of the store. Nothing is scored again."""

from typing import TypedDict

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.handover.coverage import Coverage, tally
from ntlstream.records import Alert, Resolution, Severity
from ntlstream.store import (
    alerts,
    history,
    incidents,
    journal,
    maintenance,
    registry,
    silences,
    suspensions,
    verdicts,
)
from ntlstream.store.answers import ActionJson, HoldJson, SilenceJson, Stamp, SuspensionJson, stamp
from ntlstream.store.database import Database, reading
from ntlstream.store.incidents import Incident
from ntlstream.times import SECOND
from ntlstream.wording import headline, zoned

MOST_LISTED = 1_000  # of the alerts that have ended, and of the actions: the newest


class ReportedAlert(Incident):
    """As it is known now. It `stands` if it was open when the span ended."""

    id: str
    kind: str
    severity: Severity
    area: str | None
    headline: str
    started_at: Stamp
    ended_at: Stamp | None
    resolution: Resolution | None
    stands: bool


class FalseAlerts(TypedDict):
    """Of the anomalies that opened in watched time. The budget has `allowed` so many in it."""

    budget: str
    allowed: float
    judged_false: int
    unjudged: int


class PlannedWork(TypedDict):
    start: Stamp
    end: Stamp


class Handover(TypedDict):
    """`opened` counts by kind the alerts that started in the span, listed or not.

    `actions` are those taken in the span, and those on its alerts. Silences, suspensions, the hold
    and maintenance are as they were when it ended.
    """

    plant: str
    timezone: str
    start: Stamp
    end: Stamp
    made_at: Stamp
    opened: dict[str, int]
    alerts: list[ReportedAlert]
    alerts_left_out: int
    actions: list[ActionJson]
    actions_left_out: int
    false_alerts: FalseAlerts
    coverage: Coverage
    silences: list[SilenceJson]
    suspensions: list[SuspensionJson]
    hold: HoldJson | None
    maintenance: list[PlannedWork]


def gather(config: Config, start: int, end: int, present: int) -> Handover:
    """`end` is not included, so one shift's report ends where the next begins."""
    if end <= start:
        raise UserError("The span ends before it starts. Swap its ends.")
    with reading(config) as db:
        newest = history.newest_tick(db) or 0
        # What has not happened yet is not unwatched time.
        if (end := min(end, max(present, newest + config.period))) <= start:
            raise UserError(f"{zoned(start, config.zone)} is in the future. Check the span.")
        found = alerts.during(db, start, end - 1)
        anomalies = [alert for alert in found if alert.kind == "anomaly"]
        openings = np.array([alert.detected_at for alert in anomalies], np.int64)
        counted = tally(db, config, start, end, openings, present)
        coverage, judged = counted.coverage(), verdicts.on_alerts(db)
        said = [judged.get(a.id) for a in anomalies if a.detected_at in counted.scored_openings]
        left_out = {a.id for a in [a for a in found if not _stands(a, end)][:-MOST_LISTED]}
        actions = journal.during(db, start, end - 1, [alert.id for alert in found])
        hold, kinds = registry.hold(db), [a.kind for a in found if a.started_at >= start]
        return Handover(
            plant=config.plant,
            timezone=config.zone.key,
            start=stamp(start),
            end=stamp(end),
            made_at=stamp(present),
            opened={kind: kinds.count(kind) for kind in sorted(set(kinds))},
            alerts=[_reported(db, config, a, end) for a in found if a.id not in left_out],
            alerts_left_out=len(left_out),
            actions=[action.to_json() for action in actions[-MOST_LISTED:]],
            actions_left_out=len(actions[:-MOST_LISTED]),
            false_alerts=FalseAlerts(
                budget=str(config.alerts.budget),
                allowed=coverage["seconds"]["watched"] * SECOND / config.alerts.budget.interval,
                judged_false=said.count("normal"),
                unjudged=said.count(None),
            ),
            coverage=coverage,
            silences=[
                each.to_json()
                for each in silences.not_ended(db, end)
                if each.starts_at <= end or end >= present  # those planned matter to the next shift
            ],
            suspensions=[each.to_json() for each in suspensions.covering(db, end)],
            hold=hold.to_json() if hold and hold.at <= end else None,
            maintenance=[
                PlannedWork(start=stamp(each.start), end=stamp(each.end))
                for each in maintenance.current_and_planned(db)
                if each.end >= end > newest
            ],
        )


def _stands(alert: Alert, end: int) -> bool:
    return alert.ended_at is None or alert.ended_at >= end


def _reported(db: Database, config: Config, alert: Alert, end: int) -> ReportedAlert:
    return {
        "id": alert.id,
        "kind": alert.kind,
        "severity": alert.severity,
        "area": alert.area,
        "headline": headline(alert, config.zone),
        "started_at": stamp(alert.started_at),
        "ended_at": None if alert.ended_at is None else stamp(alert.ended_at),
        "resolution": alert.resolution,
        "stands": _stands(alert, end),
        **incidents.of(db, alert.id),
    }
