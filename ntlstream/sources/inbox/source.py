"""A source that reads from the inbox, which a receiver fills meanwhile.

Backups leave the inbox out, and `restore` leaves it in place. So the stored position may be in
another inbox, or in a part of this one that is gone. Reading then carries on from what there is.
"""

import time

import structlog

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Idle, Input, Readings, Rejection
from ntlstream.sources.inbox.log import Inbox
from ntlstream.sources.inbox.receiver import GATHER_SECONDS, Receiver
from ntlstream.sources.intake import Intake
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.sources.source import Batch, StoredState
from ntlstream.system.backoff import Backoff

READ_BYTES = 256 << 10  # in one poll, which then takes some tens of milliseconds
RETRY_SECONDS = 1.0

log = structlog.get_logger()


class InboxSource:
    """Positions hold the place in the inbox under `TYPE`, and its identity under `TYPE/id`."""

    def __init__(self, config: Config, stored: StoredState, receiver: type[Receiver]) -> None:
        assert config.source
        self._name, self._server = config.source.type, config.terms.server
        self._intake = Intake(config, stored)
        self._trouble = self._intake.trouble
        self._inbox = Inbox(config.state_dir / "inbox" / self._name, config.source.inbox_size)
        self._losses: list[str] = []
        try:
            # A server that has been read before is having an outage; any other may be a typo.
            known = self._name in stored.positions or self._inbox.notes()
            self._receiver = receiver(config, self._inbox, stored)
            self._position = self._resume_at(stored.positions)
        except BaseException:
            self._inbox.close()
            raise
        # Rows must not wait for the partitions of a source that the plant had before.
        self._gone = [n for n in stored.positions if n != self._name and not n.endswith("/id")]
        self._expected = False
        self._retries = Backoff(RETRY_SECONDS)
        self._receiver.start(must_connect=not known)

    def poll(self, timeout: float) -> Batch:
        if timeout and (self._inbox.end - self._position < READ_BYTES or not self._retries.ready):
            time.sleep(min(timeout, GATHER_SECONDS))
        current_at, end = self._receiver.current_at, self._inbox.end  # in this order
        inputs = self._expect()
        readings, rejections = self._read(end)
        caught_up = current_at is not None and self._position >= end
        if self._expected and (readings or current_at is not None):
            inputs += self._intake.pace(readings, [self._name] * caught_up, current_at or 0)
        self._note_trouble()
        losses, self._losses = (*self._losses, *self._intake.take_losses()), []
        positions = {self._name: self._position, f"{self._name}/id": self._inbox.identity}
        trouble = self._trouble.text
        return Batch(inputs, rejections, positions, caught_up, losses=losses, trouble=trouble)

    def committed(self, positions: dict[str, int]) -> None:
        if positions.get(f"{self._name}/id") == self._inbox.identity:
            self._inbox.released = positions[self._name]

    def close(self) -> None:
        self._receiver.stop()

    def _resume_at(self, positions: dict[str, int]) -> int:
        inbox, position = self._inbox, positions.get(self._name)
        if position is None:
            return inbox.start
        ours = positions.get(f"{self._name}/id") == inbox.identity
        if ours and position >= inbox.start:
            if position > inbox.end:
                self._lost("the end of the inbox is missing or damaged. Check its disk")
                inbox.skip_to(position)
            inbox.released = position
            return position
        if self._receiver.can_fetch_again():
            inbox.forget_notes()
            return inbox.end
        if inbox.notes():  # an empty one's receiver knows best what it has missed
            self._lost("the inbox no longer holds what came after the stored rows, as they are old")
        return inbox.start

    def _lost(self, what: str) -> None:
        log.error("input is lost", cause=what)
        self._losses.append(what)

    def _expect(self) -> list[Input]:
        if self._expected or not self._retries.ready:
            return []
        if not self._intake.check_clock():
            self._retries.failed()
            return []
        self._expected = True
        return [*self._intake.expect([self._name]), *map(Idle, self._gone)]

    def _read(self, end: int) -> tuple[list[Readings], list[Rejection]]:
        if self._position >= end or not self._retries.ready or not self._expected:
            return [], []
        try:
            entries, after, damaged = self._inbox.read(self._position, READ_BYTES)
            messages = [RawMessage(*each) for entry in entries for each in entry.messages]
            decoded = self._intake.decode({self._name: messages} if messages else {})
        except UserError as error:  # the position stays, so these messages are read again
            self._trouble.report("cannot decode for now; trying again", cause=str(error))
            self._retries.failed()
            return [], []
        if damaged:
            self._lost(f"{damaged:,} bytes of the inbox are damaged. Check its disk")
        for loss in (loss for entry in entries for loss in entry.losses):
            self._lost(loss)
        self._position = after
        return decoded

    def _note_trouble(self) -> None:
        if problem := self._receiver.problem:
            self._trouble.report(f"not receiving from {self._server}; trying again", cause=problem)
        elif self._trouble.text and self._retries.ready and self._expected:
            self._trouble.reset()
