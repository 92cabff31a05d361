"""Prometheus metrics, read afresh at each scrape."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from ntlstream.console.api.routing import ROSTER
from ntlstream.console.plant import PlantHandle
from ntlstream.console.roster import Roster, overview_of
from ntlstream.records import KINDS, Status
from ntlstream.store.overview import MEANINGS
from ntlstream.times import SECOND

_HELP = {
    "watching": "1 while rows are arriving and being scored, or the plant is stopped.",
    "status": "1 for the plant's present status.",
    "score": "The newest row's score. Absent while the plant is not watched.",
    "newest_row_timestamp_seconds": "The newest row's tick, in event time.",
    "model_info": "The model that is scoring.",
    "alerts_firing": "Open alerts.",
    "notices_waiting": "Notices that a channel has yet to take.",
    "channel_failing": "1 if the channel's last attempt failed.",
    "rows_total": "Rows stored since the start.",
    "rejections_total": "Messages and readings skipped since the start.",
    "delivery_attempts_total": "Attempts to notify a channel since the start.",
    "plant_failures_total": "Times that the plant has failed on this worker.",
    "settings_broken": "1 while the plant's file does not load.",
    "owned": "1 if this worker owns the plant.",
    "copy_age_seconds": "The age of the copy that another worker would take over from.",
    "copy_failing": "1 if the last attempt at a copy failed.",
    "group_member": "1 if Kafka has lately confirmed this worker's place in the group.",
}


async def respond(request: web.Request) -> web.Response:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Plants(request.app[ROSTER]))
    body = await asyncio.to_thread(generate_latest, registry)
    return web.Response(
        body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
    )


class _Plants(Collector):
    def __init__(self, roster: Roster) -> None:
        """Copies what the event loop may change, since `collect` runs in another thread."""
        self._plants = dict(roster.running)
        self._others = list(roster.samples())
        for absent in roster.absent.values():
            if absent.status != "elsewhere" and absent.plant not in self._plants:
                self._others += [
                    ("watching", {"plant": absent.plant}, 0),
                    ("status", {"plant": absent.plant, "status": absent.status}, 1),
                ]

    def collect(self) -> Iterable[Metric]:
        families = {
            name: Metric(
                f"ntlstream_{name.removesuffix('_total')}",
                text,
                "counter" if name.endswith("_total") else "gauge",
            )
            for name, text in _HELP.items()
        }
        for plant in self._plants.values():
            for name, labels, value in _samples(plant):
                labels["plant"] = plant.config.plant
                families[name].add_sample(f"ntlstream_{name}", labels, value)
        for name, labels, value in self._others:
            families[name].add_sample(f"ntlstream_{name}", labels, value)
        return [family for family in families.values() if family.samples]


def _samples(plant: PlantHandle) -> Iterator[tuple[str, dict[str, str], float]]:
    vitals, seen = plant.health.vitals(), overview_of(plant)
    yield "watching", {}, seen["watching"]
    for status in MEANINGS.keys() - {"stopped"} | {seen["status"]}:
        yield "status", {"status": status}, status == seen["status"]
    if vitals.score is not None:
        yield "score", {}, vitals.score
    if vitals.newest_row is not None:
        yield "newest_row_timestamp_seconds", {}, vitals.newest_row / SECOND
    if vitals.model_version:
        yield "model_info", {"version": vitals.model_version}, 1
    firing = Counter(alert["kind"] for alert in seen["firing"])
    for kind in KINDS:
        yield "alerts_firing", {"kind": kind}, firing[kind]
    for channel in seen["channels"]:
        yield "notices_waiting", {"channel": channel["name"]}, channel["waiting"]
        yield "channel_failing", {"channel": channel["name"]}, channel["cause"] is not None
    yield from _counters(plant)


def _counters(plant: PlantHandle) -> Iterator[tuple[str, dict[str, str], float]]:
    for status in (each.name.lower() for each in Status):
        yield "rows_total", {"status": status}, plant.health.rows_by_status[status]
    for reason in ("unreadable", "late", "future"):
        yield "rejections_total", {"reason": reason}, plant.health.rejections[reason]
    for channel, attempts in plant.attempts.items():
        for outcome in ("accepted", "retry", "rejected"):
            labels = {"channel": channel, "outcome": outcome}
            yield "delivery_attempts_total", labels, attempts[outcome]
