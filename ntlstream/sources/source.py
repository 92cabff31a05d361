"""What the daemon reads from, and the source that plays a recording in-process."""

from dataclasses import dataclass
from typing import Protocol

from ntlstream.records import End, Input, Rejection
from ntlstream.sources.recording import PARTITION, Recording

STAMPS_A_POLL = 1_000


@dataclass(frozen=True)
class Batch:
    inputs: list[Input]
    rejections: list[Rejection]
    positions: dict[str, int]  # where every partition resumes once this batch is stored
    caught_up: bool
    finished: bool = False
    losses: tuple[str, ...] = ()  # what `positions` skip, as it was gone before it could be read
    trouble: str | None = None  # what keeps input from coming, with the way out


class Source(Protocol):
    def poll(self, timeout: float) -> Batch:
        """What has arrived, after waiting at most about `timeout` seconds for it."""

    def committed(self, positions: dict[str, int]) -> None:
        """Hear that all before these positions is stored. Never blocks."""

    def close(self) -> None: ...


class RecordingSource:
    def __init__(self, recording: Recording, positions: dict[str, int]) -> None:
        self._recording = recording
        self._position = positions.get(PARTITION, 0)

    def poll(self, timeout: float) -> Batch:
        start, length = self._position, len(self._recording.time)
        self._position = min(start + STAMPS_A_POLL, length)
        inputs: list[Input] = [self._recording.readings(start, self._position)]
        finished = self._position == length
        if finished:
            inputs.append(End())
        return Batch(inputs, [], {PARTITION: self._position}, finished, finished)

    def committed(self, positions: dict[str, int]) -> None:
        """A recording has nobody to tell."""

    def close(self) -> None:
        """A recording holds nothing open."""
