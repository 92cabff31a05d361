"""Blocking calls that may never return."""

import asyncio
import contextvars
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")

IDLE_SECONDS = 10.0


def in_thread(function: Callable[[], Result]) -> asyncio.Future[Result]:
    """Uses a thread of its own, so a call that hangs delays neither other calls nor the exit."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return asyncio.wrap_future(future)


class Pool:
    """Reuses threads, and starts another whenever all are busy.

    Unlike a `ThreadPoolExecutor`, it lets the process end while a job hangs.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._idle = 0  # threads, less the jobs that wait for one

    def submit(self, job: Callable[[], None]) -> None:
        """The job must not raise."""
        self._jobs.put(job)
        if self._take_idle():
            return
        try:
            threading.Thread(target=self._work, name=self._name, daemon=True).start()
        except RuntimeError:  # the system allows no more, so the job waits for one of the others
            with self._lock:
                self._idle -= 1

    def _take_idle(self) -> bool:
        with self._lock:
            found = self._idle > 0
            self._idle -= found
        return found

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=IDLE_SECONDS)()
            except queue.Empty:
                if self._take_idle():
                    return
            else:
                with self._lock:
                    self._idle += 1
