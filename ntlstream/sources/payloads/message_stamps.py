"""Reads the stamps of one partition's messages as instants."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, tzinfo
from typing import Any

from ntlstream.config.inputs import PayloadSettings
from ntlstream.sources.payloads.message import UnreadableError
from ntlstream.sources.stamps import LATEST, from_epoch, from_local
from ntlstream.times import from_datetime


class MessageStamps:
    """A local time that occurs twice is taken as the one nearer to `previous`, or else to `now`."""

    def __init__(self, payload: PayloadSettings, zone: tzinfo) -> None:
        self.previous: int | None = None  # of the last readings that were used; the caller sets it
        self.now = 0
        self._field, self._spelling, self._zone = payload.time_field[0], payload.time_format, zone
        self._text: str | None = None  # the last one read, as many values share a stamp
        self._instants = 0, 0

    def instants(self, stamps: Sequence[Any]) -> list[int]:
        """Of messages in a row. It leaves `previous` as it was."""
        kinds = set(map(type, stamps))
        if kinds == {int}:
            return list(map({each: self.instant(each) for each in set(stamps)}.__getitem__, stamps))
        if kinds == {str} and not self._spelling:
            with suppress(ValueError, TypeError):  # unless all are ISO 8601 with an offset
                known = {each: from_datetime(datetime.fromisoformat(each)) for each in set(stamps)}
                if min(known.values()) >= 0 and max(known.values()) < LATEST:
                    return list(map(known.__getitem__, stamps))
        before, times = self.previous, []
        try:
            for stamp in stamps:
                self.previous = self.instant(stamp)
                times.append(self.previous)
        finally:
            self.previous = before
        return times

    def instant(self, stamp: object) -> int:
        if stamp is None:
            raise UnreadableError(f'no "{self._field}". Check source.payload.time_field')
        try:
            if type(stamp) is int or isinstance(stamp, float):
                time = from_epoch(stamp)
            elif isinstance(stamp, str):
                if stamp != self._text:
                    self._text, self._instants = stamp, self._from_text(stamp.strip())
                time = self._nearer(*self._instants)
            elif isinstance(stamp, datetime):
                time = self._nearer(*self._from_moment(stamp))
            else:
                time = -1
        except (ValueError, OverflowError):
            raise UnreadableError(
                "the time is not ISO 8601 or an epoch number. Check source.payload.time_format"
            ) from None
        if not 0 <= time < LATEST:
            raise UnreadableError("the time is not between 1970 and 2200. Check the sender's clock")
        return time

    def _from_text(self, stamp: str) -> tuple[int, int]:
        if self._spelling and not (stamp.endswith("Z") and stamp[4:5] + stamp[10:11] == "-T"):
            return self._from_moment(datetime.strptime(stamp, self._spelling))  # noqa: DTZ007
        if stamp.replace(".", "", 1).isdigit():
            time = from_epoch(int(stamp) if stamp.isdigit() else float(stamp))
            return time, time
        return self._from_moment(datetime.fromisoformat(stamp))

    def _from_moment(self, moment: datetime) -> tuple[int, int]:
        if moment.tzinfo:
            time = from_datetime(moment)
            return time, time
        return from_local(moment, self._zone)

    def _nearer(self, first: int, second: int) -> int:
        if second <= first:
            return first
        near = self.now if self.previous is None else self.previous
        return second if abs(second - near) <= abs(first - near) else first
