"""Prometheus Alertmanager. Labels are its alerts' identity, so they never change during a page.

It notifies only of labels that are new to it, so each page is an alert of its own there.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from ntlstream.config.channels import AlertmanagerSettings
from ntlstream.notify.channel import Answer, Channel
from ntlstream.notify.post import Endpoint
from ntlstream.notify.render import Renderer, clip
from ntlstream.store.outbox import Notice, Page
from ntlstream.system.clock import now
from ntlstream.times import DAY, MINUTE, format_instant

PATH = "/api/v2/alerts"
# Alertmanager calls an expired alert resolved. The outbox is sure to send the true ending, so
# expiry is set far off, and a dead daemon does not look like a recovered plant.
LIFETIME = 7 * DAY
HEARTBEAT_LIFETIME = 3 * MINUTE
# Endings are backdated by this much. If Alertmanager's clock is behind ours, it would take an
# ending as a future one, and keep the later expiry.
SKEW = MINUTE


class Alertmanager(Channel):
    needs_refreshing = True

    def __init__(self, settings: AlertmanagerSettings, plant: str, renderer: Renderer) -> None:
        parts = urlsplit(settings.url.get_secret_value())
        path = parts.path.rstrip("/").removesuffix(PATH) + PATH
        self._endpoint = Endpoint(parts._replace(path=path).geturl())
        self._plant = plant
        self._heartbeat = settings.heartbeat
        self._renderer = renderer
        # Alertmanager notifies nobody of an alert that ends within its group_wait.
        self.min_open_time = settings.group_wait * 3 // 2

    async def send(self, notice: Notice) -> Answer:
        posted = [self._alert(notice, notice.page, ended=notice.event == "resolved")]
        if notice.pages_again:
            posted.append(self._alert(notice, notice.pages[-2], ended=True))
        return await self._endpoint.post(posted)

    async def refresh(self, open_alerts: Sequence[Notice]) -> Answer | None:
        """Alertmanager forgets its alerts when it restarts."""
        posted = [self._alert(notice, notice.page, ended=False) for notice in open_alerts]
        if self._heartbeat:
            labels = {"alertname": "NtlstreamHeartbeat", "plant": self._plant, "severity": "none"}
            posted.append(
                {
                    "labels": labels,
                    "annotations": {"summary": "Fires for as long as ntlstream is running."},
                    "endsAt": format_instant(now() + HEARTBEAT_LIFETIME),
                }
            )
        return await self._endpoint.post(posted) if posted else None

    def _alert(self, notice: Notice, page: Page, *, ended: bool) -> dict[str, Any]:
        alert = notice.alert
        message = self._renderer.message(replace(notice, event=alert.state))
        at = now()  # event time may lag by years, and the alert would arrive resolved
        posted = {
            "labels": {
                "alertname": f"Ntlstream{alert.kind.title().replace('_', '')}",
                "plant": alert.plant,
                "kind": alert.kind,
                "severity": page.alert.severity,
                "alert_id": alert.id,
                # Also on the first, or a silence made there from its labels would cover the rest.
                **({"page": str(page.number)} if page.number else {}),
                **({"area": page.alert.area} if page.alert.area else {}),
            },
            "annotations": {
                "summary": message.title,
                "description": "\n".join(message.lines),
                "tags": clip(", ".join(alert.tags), 1000),
                "severity": alert.severity,
            },
            "startsAt": format_instant(min(alert.started_at, at - 2 * SKEW)),
            "endsAt": format_instant(at - SKEW if ended else at + LIFETIME),
        }
        return posted | ({"generatorURL": message.link} if message.link else {})
