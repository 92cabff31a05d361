"""What keeps a source from reading, for the log and for health alerts."""

import structlog

from ntlstream.system.clock import Clock
from ntlstream.system.throttle import Throttle

REMIND_SECONDS = 60.0

log = structlog.get_logger()


class Trouble:
    def __init__(self, clock: Clock) -> None:
        self.text: str | None = None  # for `Batch.trouble`; the source clears it once it reads
        self._reminders = Throttle(REMIND_SECONDS, clock)

    def report(self, event: str, **fields: object) -> None:
        """Call it for as long as the trouble lasts. It logs at once, and then now and again."""
        details = ", ".join(str(each).rstrip(".") for each in fields.values())
        self.text = f"{event[0].upper()}{event[1:]} ({details})."
        if self._reminders.allow(event):
            log.error(event, **fields)

    def reset(self) -> None:
        """After an outage has ended, so that the next one is logged at once."""
        self.text = None
        self._reminders.release_all()
