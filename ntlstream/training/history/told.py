"""What `train` is told about the history. A model passes it on to those that follow from it."""

from dataclasses import dataclass, replace
from typing import Self

from ntlstream.detection.bundle import Origin
from ntlstream.records import Label
from ntlstream.training.history.sampling import Span


@dataclass(frozen=True)
class Told:
    """None stands for what was not said."""

    known_faults: list[Span] | None = None
    excluded: list[Span] | None = None
    dropped: list[str] | None = None

    def after(self, earlier: Origin) -> Self:
        """What is said anew takes the place of what that model was told. Dropped tags add up."""
        unsaid = [name for name, said in vars(self).items() if said is None]
        told = replace(self, **{name: getattr(earlier, name) for name in unsaid})
        return replace(told, dropped=sorted({*earlier.dropped, *(self.dropped or [])}))

    @property
    def labels(self) -> list[Label]:
        faults = [Label(*span, "fault") for span in self.known_faults or []]
        return faults + [Label(*span, "unfit") for span in self.excluded or []]

    def noted(self, origin: Origin) -> Origin:
        return replace(origin, **{name: said for name, said in vars(self).items() if said})
