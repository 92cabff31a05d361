"""What the daemon asks of a source, and a source that plays a recording. See also intake.py."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Protocol

from ntlstream.records import End, Input, Rejection
from ntlstream.sources.recording import PARTITION, Recording

STAMPS_A_POLL = 1_000


@dataclass(frozen=True)
class StoredState:
    """What a source is told when it is opened, as it never reads the store itself."""

    positions: dict[str, int] = field(default_factory=dict)  # of the last stored `Batch`
    newest_tick: int | None = None  # of the stored rows
    active_tags: Callable[[], Collection[str]] = tuple  # of the model in use; none without one
    tags: Collection[str] = ()  # of the newest stored row
    # To call, from any thread, once `poll` has something new. Else it comes only every few seconds.
    wake: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Batch:
    inputs: list[Input]
    rejections: list[Rejection]
    positions: dict[str, int]  # where every partition resumes once this batch is stored
    caught_up: bool  # there is no backlog
    finished: bool = False  # nothing more will ever come
    losses: tuple[str, ...] = ()  # data that was deleted before it could be read, in words
    trouble: str | None = None  # why no input comes, and what to do about it


class Source(Protocol):
    def poll(self, timeout: float) -> Batch:
        """What has arrived, after waiting at most about `timeout` seconds for it.

        The daemon gives 0, as its thread serves many plants. It polls again at once while the
        positions move and there is a backlog.
        """

    def committed(self, positions: dict[str, int]) -> None:
        """Called once everything before these positions is stored. It must not block."""

    def close(self) -> None: ...


class RecordingSource:
    def __init__(self, recording: Recording, stored: StoredState) -> None:
        self._recording = recording
        self._position = stored.positions.get(PARTITION, 0)

    def poll(self, timeout: float) -> Batch:
        start, length = self._position, len(self._recording.time)
        self._position = min(start + STAMPS_A_POLL, length)
        inputs: list[Input] = [self._recording.readings(start, self._position)]
        finished = self._position == length
        if finished:
            inputs.append(End())
        return Batch(inputs, [], {PARTITION: self._position}, finished, finished)

    def committed(self, positions: dict[str, int]) -> None:
        """A recording needs no acknowledgement."""

    def close(self) -> None:
        """A recording holds nothing open."""
