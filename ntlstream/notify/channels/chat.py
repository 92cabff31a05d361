"""Slack's incoming webhooks and Teams' Workflows. Users' text goes in fields without markup."""

import html
from typing import Any

from ntlstream.notify.channel import Answer, PeopleChannel
from ntlstream.notify.post import Endpoint
from ntlstream.notify.render import RenderedMessage, Renderer

LINK_TEXT = "Open in the console"


class Slack(PeopleChannel):
    """Slack takes one message a second, of 50 blocks, with 3,000 characters in a section."""

    takes_acknowledgements = True
    _COLOURS = {"critical": "#c2352b", "warning": "#d99a1c", "resolved": "#16794c"}

    def __init__(self, url: str, renderer: Renderer) -> None:
        super().__init__(renderer)
        self._endpoint = Endpoint(url, spacing=1.0)

    async def send_message(self, message: RenderedMessage) -> Answer:
        texts: list[dict[str, Any]] = [
            {"type": "plain_text", "text": _escaped(line), "emoji": False} for line in message.lines
        ]
        if message.link:
            texts.append({"type": "mrkdwn", "text": f"<{_escaped(message.link)}|{LINK_TEXT}>"})
        blocks = [{"type": "section", "text": text} for text in texts]
        return await self._endpoint.post(
            {
                "text": _escaped(message.title),
                "mrkdwn": False,
                "unfurl_links": False,
                "attachments": [{"color": self._COLOURS[message.tone], "blocks": blocks}],
            }
        )


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)


class Teams(PeopleChannel):
    """Teams takes four messages a second, of 28 KB each. A TextBlock would be read as Markdown."""

    takes_acknowledgements = True
    _COLOURS = {"critical": "attention", "warning": "warning", "resolved": "good"}

    def __init__(self, url: str, renderer: Renderer) -> None:
        super().__init__(renderer)
        self._endpoint = Endpoint(url, spacing=0.3)

    async def send_message(self, message: RenderedMessage) -> Answer:
        title = _paragraph(message.title, weight="bolder", color=self._COLOURS[message.tone])
        link = {"type": "Action.OpenUrl", "title": LINK_TEXT, "url": message.link}
        card = {
            "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
            "type": "AdaptiveCard",
            "version": "1.4",
            "body": [title, *map(_paragraph, message.lines)],
            "actions": [link] if message.link else [],
        }
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        return await self._endpoint.post({"type": "message", "attachments": [attachment]})


def _paragraph(text: str, **style: str) -> dict[str, Any]:
    # Even a TextRun expands {{DATE(...)}}.
    run = {"type": "TextRun", "text": text.replace("{{", "{\N{WORD JOINER}{"), **style}
    return {"type": "RichTextBlock", "inlines": [run]}
