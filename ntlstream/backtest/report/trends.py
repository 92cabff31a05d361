"""The charts of tags. Rows are made again from the recording, rather than kept from the run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ntlstream.charts import evidence
from ntlstream.config.schema import Config
from ntlstream.detection.alerting.standing_out import standing_out
from ntlstream.detection.bundle import Bundle
from ntlstream.detection.profile import WINDOW
from ntlstream.records import Evidence, Rows
from ntlstream.sources.recording import Recording
from ntlstream.stream.buffer import Buffer

_SEARCHED = 250  # ticks on either side of a missed fault's highest score, in which tags are sought


@dataclass(frozen=True)
class _Request:
    start: int
    end: int
    before: int  # rows that it needs before its start
    take: Callable[[Rows], None]


class Trends:
    """Collects what is wanted, and then reads the recording once, a chunk at a time."""

    def __init__(self, config: Config, scorer: Bundle) -> None:
        self._config, self._scorer = config, scorer
        self._requests: list[_Request] = []

    def of_evidence(self, shown: dict[str, Any], item: Evidence, view: tuple[int, int]) -> None:
        """Will give a row of an alert's table its chart."""
        period = self._config.period
        start, end = evidence.charted_span(item, view, period)

        def take(rows: Rows) -> None:
            shown["trend"] = evidence.chart(item, self._scorer, rows, start)

        self._requests.append(_Request(start, end, evidence.rows_before(item, period), take))

    def of_missed(self, shown: list[dict[str, Any]], fault: tuple[int, int], peak: int) -> None:
        """Will list the tags that came closest to an alert, around the tick `peak`."""
        config, reach = self._config, _SEARCHED * self._config.period
        first, last = max(fault[0], peak - reach), min(fault[1], peak + reach)
        margin = max((last - first) // 2, 40 * config.period)

        def take(rows: Rows) -> None:
            for found in standing_out(config, self._scorer, rows[rows.time <= last], first):
                # One that kept within every range is called erratic for want of a reason.
                item = replace(found, reason="high") if found.basis == "jitter" else found
                trend = evidence.chart(item, self._scorer, rows, first - 2 * margin)
                shown.append({"tag": item.tag, "unit": item.unit, "trend": trend})

        self._requests.append(_Request(first - 2 * margin, last + margin, 2 * WINDOW, take))

    def read(self, recording: Recording) -> None:
        if not self._requests:
            return
        config, waiting = self._config, sorted(self._requests, key=lambda each: -each.end)
        longest = max((each.end - each.start) // config.period + each.before for each in waiting)
        buffer, recent = Buffer(longest + 1, Rows.empty()), Rows.empty()

        def answer_next() -> None:
            request = waiting.pop()
            first, stop = recent.time.searchsorted([request.start, request.end + 1])
            request.take(recent[max(first - request.before, 0) : stop])

        spans = [(each.start - each.before * config.period, each.end) for each in waiting]
        for chunk in recording.rows_around(config, spans):
            recent = buffer.extend(chunk)
            while waiting and len(recent) and waiting[-1].end <= recent.time[-1]:
                answer_next()
            if not waiting:
                return
        while waiting:
            answer_next()
