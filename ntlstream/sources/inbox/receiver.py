"""The thread that fills the inbox, whatever the pipeline is doing.

Whatever goes wrong, a full inbox included, the connection ends and is made anew from the inbox's
notes. So a failure, a restart and a crash are all recovered from in the same way.
"""

import contextvars
import os
import threading
import time
from abc import ABC, abstractmethod
from contextlib import closing

import structlog

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.sources.inbox.log import Inbox
from ntlstream.sources.source import StoredState
from ntlstream.system.backoff import Backoff
from ntlstream.system.throttle import Throttle
from ntlstream.wording import zoned

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.25, 5.0
STEADY_SECONDS = 10.0  # a connection that ends sooner has not recovered
STOP_SECONDS = 10.0
GATHER_SECONDS = 0.1  # between calls to the pipeline, whose step costs as much for one as for many

log = structlog.get_logger()


class Receiver(ABC):
    def __init__(self, config: Config, inbox: Inbox, stored: StoredState) -> None:
        self.config, self.inbox, self.stored = config, inbox, stored
        self.stopping = threading.Event()
        self.stop_signal = -1  # a descriptor that is readable once `stopping` is set
        self.problem: str | None = None  # why it is not connected
        # When the server last had nothing more to give, on the monotonic clock. None while it is
        # away, or its history is being read.
        self.current_at: float | None = None
        self.must_connect = False  # it has never connected, so a failure may well be a typo
        self._tried = threading.Event()
        self._calls, self._told = Throttle(GATHER_SECONDS), (inbox.end, False)
        self._crashes = Throttle(60)
        context = contextvars.copy_context()  # which names the plant in the log
        self._thread = threading.Thread(
            target=context.run, args=(self._run,), name="receiver", daemon=True
        )

    @abstractmethod
    def receive(self) -> None:
        """Connects, calls `connected`, and appends to the inbox until `stopping` is set.

        It raises `UserError` when the connection fails, and calls `tend` at least each second.
        """

    def can_fetch_again(self) -> bool:
        """Whether, with no notes, it would get all that came after the stored rows."""
        return False

    def start(self, must_connect: bool) -> None:
        """It now owns the inbox. With `must_connect` it waits, and raises if that fails."""
        self.must_connect, self.stop_signal = must_connect, os.eventfd(0)
        self._thread.start()
        if must_connect:
            self._tried.wait()
            if self.must_connect:
                self.stop()
                raise UserError(self.problem)

    def stop(self) -> None:
        if self.stopping.is_set():
            return
        self.stopping.set()
        os.eventfd_write(self.stop_signal, 1)
        self._thread.join(STOP_SECONDS)
        if not self._thread.is_alive():
            os.close(self.stop_signal)

    def connected(self) -> None:
        self.problem, self.must_connect = None, False
        self._tried.set()

    def tend(self) -> bool:
        """Trims the inbox and wakes the pipeline. True if a call is still owed to that."""
        self.inbox.trim()
        state = self.inbox.end, self.current_at is not None
        if state != self._told and self._calls.allow():
            self._told = state
            self.stored.wake()
        return state != self._told

    def _run(self) -> None:
        retries = Backoff(FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS)
        with closing(self.inbox):
            while not self.stopping.is_set():
                began = time.monotonic()
                self._receive_once()
                self._tried.set()
                if self.must_connect:
                    return
                if time.monotonic() - began > STEADY_SECONDS:
                    retries.reset()
                self.stopping.wait(retries.failed())

    def _receive_once(self) -> None:
        try:
            self.inbox.check_room()
            self.receive()
        except UserError as error:
            self.problem = str(error)
        except Exception as error:  # whose text may hold a secret
            self.problem = f"Receiving failed ({type(error).__name__}). See the log."
            if self._crashes.allow():
                log.exception("the receiver crashed")
        finally:
            self.current_at = None
            self.stored.wake()


def span_in_words(config: Config, start: int, end: int) -> str:
    return f"from {zoned(start, config.zone)} to {zoned(end, config.zone)}"
