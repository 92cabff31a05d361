"""Turns raw messages into the monitor's inputs, whichever protocol brought them.

A live source fetches `RawMessage`s by partition, which is any stream that keeps its own order,
and tracks its positions. It leaves the rest to an `Intake`:

    if intake.check_clock():            # each time that it starts reading
        inputs += intake.expect(partitions)

    readings, rejections = intake.decode(messages)      # in each poll
    inputs += intake.pace(readings, caught_up, as_of)   # then skip `intake.paused` when fetching
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Input, Polled, Readings, Rejection
from ntlstream.sources.names import names_in_use
from ntlstream.sources.pacing import PACING_LIMITS, Pacing, PacingLimits
from ntlstream.sources.payloads import parser_for
from ntlstream.sources.payloads.decode import CLOCK_ALLOWANCE, MAX_SAMPLE, MessageDecoder
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.sources.source import StoredState
from ntlstream.sources.trouble import Trouble
from ntlstream.sources.unused_tags import UnusedTagLog
from ntlstream.stream.cells import NEVER
from ntlstream.stream.watermark import Margins
from ntlstream.stream.words import ANY_TAG
from ntlstream.system.clock import SYSTEM_CLOCK, Clock
from ntlstream.times import SECOND, format_instant


class Intake:
    def __init__(
        self,
        config: Config,
        stored: StoredState,
        limits: PacingLimits = PACING_LIMITS,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        assert config.source
        self.trouble = Trouble(clock)
        self.paused: set[str] = set()  # partitions too far ahead of the others to fetch from
        self._config, self._clock = config, clock
        in_use = names_in_use(config, [*stored.tags, *stored.active_tags()])
        self._parser = parser_for(config.source, config.state_dir, names_in_use=in_use)
        self._decoders: dict[str, MessageDecoder] = {}
        self._unused = UnusedTagLog(stored.active_tags)
        self._pacing = Pacing(Margins.of(config), limits)
        self._paced_at = clock.monotonic()
        self._newest_tick = stored.newest_tick or 0
        self._wall_offset = NEVER  # the furthest that the wall clock has led the monotonic one

    def check_clock(self) -> bool:
        """Whether it is safe to read. If not, `trouble` says why.

        With this machine's clock behind the stored rows, every new reading would be rejected as
        being from the future, and never be read again.
        """
        if self._now() + CLOCK_ALLOWANCE >= self._newest_tick:
            return True
        self.trouble.report(
            "this machine's clock is behind the stored rows; not reading until it is set or, "
            "if it is right, until a backup from before those rows is restored",
            newest_row=format_instant(self._newest_tick),
        )
        return False

    def expect(self, partitions: Iterable[str]) -> list[Input]:
        """Starts reading these partitions. The inputs make rows wait for each of them."""
        self.paused, self._paced_at = set(), self._clock.monotonic()
        self._decoders = {
            name: self._decoders.get(name)
            or MessageDecoder(self._config, name, self._parser, live=True)
            for name in partitions
        }
        return self._pacing.expect(self._decoders, self._clock.monotonic())

    def decode(
        self, messages: Mapping[str, Sequence[RawMessage]]
    ) -> tuple[list[Readings], list[Rejection]]:
        """Each expected partition's messages as readings. A bad message becomes a rejection.

        Raises `UserError` if good messages cannot be decoded for now, as when a schema registry is
        down. The source must then keep its positions, and fetch the same messages again.
        """
        now = self._now()
        readings, rejections = [], []
        for partition, own in messages.items():
            # `ntlstream replay` sends a recording in order, and its messages tell of no sender.
            received = None if own and own[-1].replayed else now
            for found in self._decode_or_bisect(partition, own, now + CLOCK_ALLOWANCE, received):
                if isinstance(found, Rejection):
                    rejections.append(found)
                    continue
                tags = found.tags
                if ANY_TAG in tags:
                    tags = tuple(tag for tag in tags if tag != ANY_TAG)
                self._unused.check(tags, self._decoders[partition].unused)
                if len(found.time):
                    readings.append(found)
        return readings, rejections

    def take_losses(self) -> list[str]:
        """For `Batch.losses`: what the decoded messages show to have never arrived."""
        losses = [loss for decoder in self._decoders.values() for loss in decoder.losses]
        for decoder in self._decoders.values():
            decoder.losses.clear()
        return losses

    def pace(
        self, readings: list[Readings], caught_up: Collection[str], as_of: float
    ) -> list[Input]:
        """The readings, with the inputs that tell the grid what to wait for.

        `caught_up` are the partitions that had nothing more to read at `as_of`, a time on the
        monotonic clock. Call it in every poll, with readings or without, but not during an outage:
        a partition that cannot be reached must not count as idle.
        """
        at, now = self._clock.monotonic(), self._now()
        inputs = self._pacing.frame(readings, at, caught_up, as_of, now)
        self.paused = self._pacing.too_far_ahead()
        elapsed, self._paced_at = round((at - self._paced_at) * SECOND), at
        return [*inputs, Polled(now, elapsed, frozenset(caught_up))]

    def _now(self) -> int:
        """The wall clock. It follows one that is set forward, but not back."""
        elapsed = int(self._clock.monotonic() * SECOND)
        self._wall_offset = max(self._wall_offset, self._clock.now() - elapsed)
        return self._wall_offset + elapsed

    def _decode_or_bisect(
        self, partition: str, messages: Sequence[RawMessage], not_after: int, received: int | None
    ) -> list[Readings | Rejection]:
        """Finds and rejects a message that crashes the decoder, as it would crash every restart."""
        try:
            readings, rejections = self._decoders[partition].decode(messages, not_after, received)
        except UserError:
            raise
        except Exception as error:
            if half := len(messages) // 2:
                return [
                    *self._decode_or_bisect(partition, messages[:half], not_after, received),
                    *self._decode_or_bisect(partition, messages[half:], not_after, received),
                ]
            detail = (
                f"the decoder fails on it ({type(error).__name__}). Report this with the sample"
            )
            return [Rejection(partition, "unreadable", detail, 1, messages[0].value[:MAX_SAMPLE])]
        return [readings, *rejections]
