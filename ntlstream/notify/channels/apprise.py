"""Email, SMS and the other services that Apprise knows."""

import asyncio
import logging
import re
from dataclasses import replace

import apprise

from ntlstream.errors import UserError
from ntlstream.notify.channel import Answer, PeopleChannel
from ntlstream.notify.render import RenderedMessage, Renderer
from ntlstream.system.threads import in_thread

TIMEOUT_SECONDS = 90.0  # a last resort: Apprise's own timeouts are shorter
_TYPES = {"critical": "failure", "warning": "warning", "resolved": "success"}
# Where a mention, a tag or a link starts in the chat services' markups.
_MARKUP = re.compile(r"(?<=[@<])(?=\S)|(?<=\])(?=\()")
# Apprise escapes these only for some of the chats that read Markdown, and a text message would
# show the backslashes. Between spaces they start no emphasis, nor does `_` inside a word.
_EMPHASIS = re.compile(r"[*~|]|(?<![^\W_])_|_(?![^\W_])")


def _inert(text: str) -> str:
    """Looks the same, but no chat service reads it as markup."""
    text = _EMPHASIS.sub("\N{HAIR SPACE}\\g<0>\N{HAIR SPACE}", text)
    text = text.replace("`", "\N{MODIFIER LETTER GRAVE ACCENT}")  # no space stops a code span
    return _MARKUP.sub("\N{ZERO WIDTH SPACE}", text)


class AppriseService(PeopleChannel):
    def __init__(self, name: str, url: str, renderer: Renderer) -> None:
        super().__init__(renderer)
        logging.getLogger("apprise").disabled = True  # it quotes addresses and peers' answers
        self._service = apprise.Apprise(asset=apprise.AppriseAsset(app_id="ntlstream"))
        # With two, the failure of one would repeat every message on the other.
        if not self._service.add(url) or len(self._service) != 1:
            raise UserError(
                f"channels.{name}.url: not one address that Apprise knows. Write it like "
                "mailtos://user:password@example.com?to=ops@example.com, one service a channel."
            )
        self._is_mail = url.lower().startswith("mailto")

    async def send_message(self, message: RenderedMessage) -> Answer:
        if not self._is_mail:
            lines = [_inert(line) for line in message.lines]
            message = replace(message, title=_inert(message.title), lines=lines)
        title, body = message.title, message.body

        def notify() -> bool:
            kind = _TYPES[message.tone]
            return bool(self._service.notify(body, title, notify_type=kind, body_format="text"))

        try:
            if await asyncio.wait_for(in_thread(notify), TIMEOUT_SECONDS):
                return Answer("accepted")
        except TimeoutError:
            return Answer("retry", f"no answer within {TIMEOUT_SECONDS:g}s")
        return Answer("retry", "Apprise could not send it; check the host, login and recipients")
