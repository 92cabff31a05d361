"""What both bundles are tried on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ntlstream.config.schema import Config
from ntlstream.detection.bundle import Origin
from ntlstream.detection.profile import WINDOW
from ntlstream.records import Flags, Label, Rows, Verdict, taken_back
from ntlstream.training.history.prepared import marked
from ntlstream.training.history.sampling import Read

# Of each sort only the newest stretches are replayed, so the gate does not slow over the years.
_STRETCHES, _STRETCH_ROWS = 20, 2_000
_RECENT = 7  # times `settle_after`. So a false alert that nobody marks holds no model up for long


@dataclass(frozen=True)
class JudgedRows:
    rows: Rows
    judged: Flags  # the other rows only lead up to these


@dataclass(frozen=True)
class TestData:
    later: JudgedRows  # time without alerts that the candidate has not learned from
    vouched: Sequence[JudgedRows]  # that operators have called normal
    incidents: Sequence[JudgedRows]  # that they have confirmed
    # Recent alerts that nobody has judged: the critical ones, and the warnings.
    clear: Sequence[JudgedRows] = ()
    faint: Sequence[JudgedRows] = ()
    excused: frozenset[str] = frozenset()  # tags of verdicts that only the candidate has learned
    misled: bool = False  # the active bundle has learned a verdict that was taken back

    @classmethod
    def of(
        cls, later: JudgedRows, read: Read, labels: Sequence[Label], config: Config, active: Origin
    ) -> Self:
        # A verdict on some tags leaves what the others did as it was.
        general = [each for each in labels if not each.tags]
        vouched = [each for each in labels if each.verdict == "normal"]
        unlearned = [each for each in vouched if not any(map(each.meets, active.vouched))]
        since = later.rows.time.max(initial=0) - _RECENT * config.settle_after
        # What has settled is to be learned.
        alerts = [each for each in labels if each.alert == "recovered" and each.start >= since]
        said = [each for each in general if not each.alert] + vouched
        open_ = [
            one for one in alerts if not any(each.meets((one.start, one.end)) for each in said)
        ]

        def stretches(among: Sequence[Label], verdict: Verdict) -> list[JudgedRows]:
            found = []
            for label in [each for each in among if each.verdict == verdict][-_STRETCHES:]:
                end = min(label.end, label.start + _STRETCH_ROWS * config.period)
                rows = read(label.start - WINDOW * config.period, end)
                if (judged := (rows.time >= label.start) & marked(rows, among, verdict)).any():
                    found.append(JudgedRows(rows, judged))
            return found

        return cls(
            later,
            stretches([each for each in labels if not each.reviewed], "normal"),
            stretches(general, "fault"),
            stretches(open_, "suspect"),
            stretches(open_, "unfit"),
            frozenset(tag for each in unlearned for tag in each.tags),
            taken_back(active.vouched, active.confirmed, labels),
        )
