"""Slack's incoming webhooks and Teams' Workflows. Users' text goes where no markup is read."""

import html
from typing import Any

from ntlstream.notify.channel import Answer, PeopleChannel
from ntlstream.notify.post import Endpoint
from ntlstream.notify.render import Message, Renderer

LINK_TEXT = "Open in the console"


class Slack(PeopleChannel):
    """A message holds 50 blocks, and a section 3,000 characters."""

    hears_acknowledgements = True
    _COLOURS = {"critical": "#c2352b", "warning": "#d99a1c", "resolved": "#16794c"}

    def __init__(self, url: str, renderer: Renderer) -> None:
        super().__init__(renderer)
        self._endpoint = Endpoint(url, spacing=1.0)

    async def say(self, message: Message) -> Answer:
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
    """A message holds 28 KB, and a second four of them. A TextBlock would read Markdown."""

    hears_acknowledgements = True
    _COLOURS = {"critical": "attention", "warning": "warning", "resolved": "good"}

    def __init__(self, url: str, renderer: Renderer) -> None:
        super().__init__(renderer)
        self._endpoint = Endpoint(url, spacing=0.3)

    async def say(self, message: Message) -> Answer:
        title = _paragraph(message.title, weight="bolder", color=self._COLOURS[message.tone])
        link = {"type": "Action.OpenUrl", "title": LINK_TEXT, "url": message.link}
        card = {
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
