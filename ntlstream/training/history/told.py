"""What `train` is told about the history. A model passes it on to those that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from ntlstream.detection.bundle import Bundle, Origin
from ntlstream.records import FOREVER, Label, Rows
from ntlstream.training.history.sampling import Span


@dataclass(frozen=True)
class Told:
    """None stands for what was not said."""

    known_faults: list[Span] | None = None
    excluded: list[Span] | None = None
    dropped: Sequence[str] = ()
    since: int | None = None
    until: int | None = None  # the only one that is not passed on

    def after(self, earlier: Origin) -> Self:
        """What is said anew takes the place of what that model was told. Dropped tags add up."""
        return replace(
            self,
            known_faults=earlier.known_faults if self.known_faults is None else self.known_faults,
            excluded=earlier.excluded if self.excluded is None else self.excluded,
            dropped=sorted({*earlier.dropped, *self.dropped}),
            since=earlier.since if self.since is None else self.since,
        )

    def among(self, labels: Sequence[Label]) -> list[Label]:
        """It overrides alerts, and verdicts override it, but for the bounds."""
        told = [Label(*span, "fault") for span in self.known_faults or []]
        told += [Label(*span, "unfit") for span in self.excluded or []]
        bounds = [Label(-FOREVER, self.since - 1, "unfit")] if self.since else []
        bounds += [Label(self.until + 1, FOREVER, "unfit")] if self.until else []
        alerts, verdicts = ([each for each in labels if bool(each.alert) == own] for own in (1, 0))
        return [*alerts, *told, *verdicts, *bounds]

    def kept(self, rows: Rows) -> Rows:
        return rows.with_tags(tuple(tag for tag in rows.tags if tag not in self.dropped))

    def noted(self, bundle: Bundle, labels: Sequence[Label]) -> Bundle:
        """With this, and with the verdicts that it has learned."""
        span = bundle.origin.start, bundle.origin.end
        normal = [each for each in labels if each.verdict == "normal" and each.meets(span)]
        origin = replace(
            bundle.origin,
            known_faults=self.known_faults or [],
            excluded=self.excluded or [],
            dropped=list(self.dropped),
            since=self.since,
            confirmed=[(each.start, each.end) for each in labels if each.verdict == "fault"],
            vouched=[(each.start, each.end, list(each.tags)) for each in normal],
        )
        return replace(bundle, origin=origin)
