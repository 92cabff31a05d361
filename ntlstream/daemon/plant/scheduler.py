"""Serves all the plants of a process from one thread, as threads that compute slow each other down.

1. A plant is due when it is woken, as by its source, or when its timer runs out. Those that are due
   wait in one queue. So under load a turn takes several rows, and a backlog goes to the back.
2. The thread takes a group from the queue, and does one phase for all of them before the next,
   which keeps that phase's code in the processor's cache.
3. Commits wait for disks, so they run side by side in a pool. A plant is not due before its own has
   ended.
4. If a phase hangs, as on a schema registry, a new thread takes over the queue. The rest of that
   group finish their turns in the pool, and a plant that was slow has its turns there for a while.
"""

import asyncio
import contextvars
import heapq
import itertools
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Protocol

from ntlstream.system.clock import Clock
from ntlstream.system.threads import Pool

GROUP = 32  # plants; the first waits for all the others' phases
# The thread stands back for so long for each commit, or they would queue for the interpreter.
COMMIT_SECONDS = 0.000_4
# A phase hangs if it is seen so many times. On a starved machine the looks are further apart too.
LOOKS, LOOK_SECONDS = 5, 0.05
APART_SECONDS = 600.0
SLOW_SECONDS = 2.0  # a phase that takes longer sets its plant apart


class Served(Protocol):
    """A plant's turn is its `phases` and then `commit`. They are called one at a time."""

    @property
    def phases(self) -> Sequence[Callable[[], None]]:
        """As many for every plant."""

    def commit(self) -> float | None:
        """May block. Returns the most seconds until the next turn, or None after the last."""


class Ticket:
    """A plant's place with the scheduler. Only `wake` is for others, and for any thread."""

    def __init__(self, wake: Callable[["Ticket"], None]) -> None:
        self.wake = partial(wake, self)
        self.context = contextvars.copy_context()  # which names the plant in the log
        self.plant: Served | None = None
        self.ended: Future[None] = Future()
        self.error: BaseException | None = None
        self.phases: deque[Callable[[], None]] = deque()  # that are left of this turn
        self.resting = False  # between turns, and not due
        self.woken = False  # since this turn began
        self.due_at = math.inf
        self.apart_until = -math.inf

    def advance(self) -> None:
        if self.phases:
            began = time.monotonic()
            try:
                self.context.run(self.phases.popleft())
            except BaseException as error:
                self.error = error
                self.phases.clear()
            if (ended := time.monotonic()) - began > SLOW_SECONDS:
                self.apart_until = ended + APART_SECONDS


class _Runner:
    """What the thread is at, for the one that watches it."""

    def __init__(self) -> None:
        self.group: list[Ticket] = []
        self.current: Ticket | None = None
        self.looks = 0  # that have found it at this phase
        self.replaced = False
        self.arrived = threading.Event()


class Scheduler:
    def __init__(self, clock: Clock) -> None:
        self._clock, self._pool = clock, Pool("plant")
        self._lock = threading.Lock()
        self._served = 0
        self._runner: _Runner | None = None
        self._due: deque[Ticket] = deque()
        self._timers: list[tuple[float, int, Ticket]] = []  # a heap; some are out of date
        self._numbers = itertools.count()
        self._committing: set[Ticket] = set()  # of the last group
        self._committed = threading.Event()

    def ticket(self) -> Ticket:
        return Ticket(self._wake)

    async def serve(self, plant: Served, ticket: Ticket) -> None:
        """Returns after the plant's last turn, and raises what a turn has raised."""
        ticket.ended.set_running_or_notify_cancel()
        with self._lock:
            self._served += 1
            ticket.plant = plant
            if self._runner is None:
                self._start_runner()
                threading.Thread(target=self._watch, name="watchdog", daemon=True).start()
            self._queue(ticket)
        await asyncio.wrap_future(ticket.ended)

    def _wake(self, ticket: Ticket) -> None:
        with self._lock:
            ticket.woken = True
            if ticket.resting:
                self._queue(ticket)

    def _queue(self, ticket: Ticket) -> None:
        """With the lock held."""
        assert self._runner
        ticket.resting, ticket.due_at = False, math.inf
        if time.monotonic() < ticket.apart_until:
            self._pool.submit(partial(self._finish, _begun(ticket)))
        else:
            self._due.append(ticket)
            self._runner.arrived.set()

    def _start_runner(self) -> None:
        """With the lock held."""
        runner = _Runner()
        threading.Thread(target=self._run, args=(runner,), name="scheduler", daemon=True).start()
        self._runner = runner

    def _run(self, runner: _Runner) -> None:
        while group := self._next_group(runner):
            for ticket in [*group * len(group[0].phases), None]:
                with self._lock:
                    if runner.replaced:
                        break
                    runner.current, runner.looks = ticket, 0
                if ticket:
                    ticket.advance()
            if runner.current:
                self._finish(runner.current)
                return
            self._committed.clear()
            self._committing = set(group)
            for ticket in group:
                self._pool.submit(partial(self._finish, ticket))
            self._committed.wait(COMMIT_SECONDS * len(group))

    def _next_group(self, runner: _Runner) -> list[Ticket]:
        """Rests until a plant is due. It is empty once none is left to serve."""
        due, timers = self._due, self._timers
        while True:
            with self._lock:
                if runner.replaced:
                    return []
                now = self._clock.monotonic()
                while timers and (timers[0][0] <= now or timers[0][0] != timers[0][2].due_at):
                    at, _, ticket = heapq.heappop(timers)
                    if at == ticket.due_at:
                        self._queue(ticket)
                if due:
                    runner.group = [_begun(due.popleft()) for _ in range(min(len(due), GROUP))]
                    return runner.group
                runner.arrived.clear()
                seconds = timers[0][0] - now if timers else APART_SECONDS
            self._clock.wait_blocking(runner.arrived, seconds)

    def _finish(self, ticket: Ticket) -> None:
        """The rest of the turn, in a thread that may block."""
        assert ticket.plant
        while ticket.phases:
            ticket.advance()
        seconds = None
        try:
            if ticket.error is None:
                seconds = ticket.context.run(ticket.plant.commit)
        except BaseException as error:
            ticket.error = error
        with self._lock:
            self._committing.discard(ticket)
            if not self._committing:
                self._committed.set()
            if seconds is not None:
                self._rest(ticket, seconds)
                return
            self._served, ticket.plant = self._served - 1, None
        if ticket.error:
            ticket.ended.set_exception(ticket.error)
        else:
            ticket.ended.set_result(None)

    def _rest(self, ticket: Ticket, seconds: float) -> None:
        """With the lock held."""
        assert self._runner
        if ticket.woken or seconds <= 0:
            self._queue(ticket)
            return
        ticket.resting, ticket.due_at = True, self._clock.monotonic() + seconds
        heapq.heappush(self._timers, (ticket.due_at, next(self._numbers), ticket))
        if self._timers[0][2] is ticket:
            self._runner.arrived.set()

    def _watch(self) -> None:
        """It goes by the machine's time, as it waits for real work."""
        while True:
            time.sleep(LOOK_SECONDS)
            with self._lock:
                runner = self._runner
                assert runner
                if not self._served:
                    runner.replaced, self._runner = True, None
                    runner.arrived.set()
                    return
                runner.looks += 1
                if runner.current and runner.looks >= LOOKS:
                    try:
                        self._start_runner()
                    except RuntimeError:  # the system allows no more threads for now
                        continue
                    runner.replaced = True
                    for ticket in runner.group:
                        if ticket is not runner.current:
                            self._pool.submit(partial(self._finish, ticket))


def _begun(ticket: Ticket) -> Ticket:
    assert ticket.plant
    ticket.woken = False
    ticket.phases.extend(ticket.plant.phases)
    return ticket
