"""The plant's tags: their health, and taking one out of service."""

from typing import TypedDict

from ntlstream.console.api.routing import Authored, Call, Done, duration_of, plant_route
from ntlstream.console.tag_list import TagJson, tag_list
from ntlstream.store import known_tags, suspensions
from ntlstream.store.answers import SuspensionJson


class OfTag(Authored):
    tag: str


class NewSuspension(OfTag):
    duration: str
    reason: str


class Suspended(TypedDict):
    suspension: SuspensionJson
    warning: str | None


@plant_route("GET", "/tags")
def listed(call: Call) -> list[TagJson]:
    """The objects of `tags list --json`."""
    model = call.plant.model()
    return tag_list(call.plant.config, model.bundle if model else None)


@plant_route("POST", "/tags/suspend")
def suspend(call: Call, body: NewSuspension) -> Suspended:
    """Stops judging a tag, limits included. It takes the place of an earlier suspension."""
    config, duration = call.plant.config, duration_of(body.duration)
    known_tags.check(config, [body.tag])
    made = suspensions.suspend(config, body.tag, duration, body.author, body.reason)
    return {"suspension": made.to_json(), "warning": suspensions.warning(config, body.tag)}


@plant_route("POST", "/tags/resume")
def resume(call: Call, body: OfTag) -> Done:
    """Watches a suspended tag again."""
    suspensions.resume(call.plant.config, body.tag, body.author)
    return {}
