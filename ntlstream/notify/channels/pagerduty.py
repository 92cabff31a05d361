"""PagerDuty's Events API v2: one incident an alert, under the alert's id."""

from typing import Any

from ntlstream.config.channels import PagerDutySettings
from ntlstream.notify.channel import Answer, Channel
from ntlstream.notify.post import Endpoint
from ntlstream.notify.render import Renderer, clip
from ntlstream.store.outbox import Notice
from ntlstream.times import format_instant

EVENTS_URL = "https://events.pagerduty.com/v2/enqueue"
_ACTIONS = {"acknowledged": "acknowledge", "resolved": "resolve"}


class PagerDuty(Channel):
    takes_acknowledgements = True

    def __init__(self, settings: PagerDutySettings, renderer: Renderer) -> None:
        url = settings.url.get_secret_value() if settings.url else EVENTS_URL
        self._endpoint = Endpoint(url, spacing=0.5)  # 120 calls a minute
        self._routing_key = settings.routing_key
        self._renderer = renderer

    async def send(self, notice: Notice) -> Answer:
        alert, message = notice.alert, self._renderer.message(notice)
        event: dict[str, Any] = {
            "routing_key": self._routing_key.get_secret_value(),
            "dedup_key": f"ntlstream-{alert.id}",
            "event_action": _ACTIONS.get(notice.event, "trigger"),
        }
        if event["event_action"] == "trigger":
            event["payload"] = {
                "summary": clip(f"{message.title}: {message.lines[0]}", 1024),
                "source": clip(alert.plant),
                "severity": alert.severity,
                "timestamp": format_instant(alert.started_at),
                "class": alert.kind,
                "custom_details": {"evidence": message.lines, "model": alert.model_version},
            }
            event["client"] = "ntlstream"
            if message.link:
                event["links"] = [{"href": message.link, "text": "Open in the console"}]
        return await self._endpoint.post(event)
