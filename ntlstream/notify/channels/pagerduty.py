"""PagerDuty's Events API v2: one open incident an alert.

A trigger under a known key notifies nobody while its incident is open, and opens a new one if a
responder has resolved it. So each page has its own key, and is triggered once.
"""

from typing import Any

from ntlstream.config.channels import PagerDutySettings
from ntlstream.notify.channel import Answer, Channel
from ntlstream.notify.post import Endpoint
from ntlstream.notify.render import Renderer, clip
from ntlstream.store.outbox import Notice, Page
from ntlstream.times import format_instant

EVENTS_URL = "https://events.pagerduty.com/v2/enqueue"
SPACING_SECONDS = 0.5  # it takes 120 calls a minute


class PagerDuty(Channel):
    takes_acknowledgements = True
    takes_updates = False

    def __init__(self, settings: PagerDutySettings, renderer: Renderer) -> None:
        url = settings.url.get_secret_value() if settings.url else EVENTS_URL
        self._endpoint = Endpoint(url, spacing=SPACING_SECONDS)
        self._routing_key = settings.routing_key
        self._renderer = renderer

    async def send(self, notice: Notice) -> Answer:
        if notice.event == "acknowledged":
            return await self._post("acknowledge", notice.page)
        if notice.event == "resolved":
            # The earlier pages too, in case one was left open. PagerDuty drops the needless ones.
            for page in notice.pages[:-1]:
                if (answer := await self._post("resolve", page)).outcome == "retry":
                    return answer
            return await self._post("resolve", notice.page)
        answer = await self._post("trigger", notice.page, **self._details(notice))
        if answer.outcome == "accepted" and notice.pages_again:
            replaced = await self._post("resolve", notice.pages[-2])
            return replaced if replaced.outcome == "retry" else answer
        return answer

    async def _post(self, action: str, page: Page, **details: object) -> Answer:
        key = f"ntlstream-{page.alert.id}" + (f"-{page.number}" if page.number > 1 else "")
        routing_key = self._routing_key.get_secret_value()
        return await self._endpoint.post(
            {"routing_key": routing_key, "dedup_key": key, "event_action": action, **details}
        )

    def _details(self, notice: Notice) -> dict[str, Any]:
        alert, message = notice.alert, self._renderer.message(notice)
        payload = {
            "summary": clip(f"{message.title}: {message.lines[0]}", 1024),
            "source": clip(alert.plant),
            "severity": alert.severity,
            "timestamp": format_instant(alert.started_at),
            "class": alert.kind,
            "custom_details": {"evidence": message.lines, "model": alert.model_version},
            **({"group": clip(alert.area)} if alert.area else {}),
        }
        details: dict[str, Any] = {"payload": payload, "client": "ntlstream"}
        if message.link:
            details["links"] = [{"href": message.link, "text": "Open in the console"}]
        return details
