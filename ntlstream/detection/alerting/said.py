"""What operators have said, as far as the monitor heeds it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ntlstream.records import Alert, Verdict


@dataclass(frozen=True)
class Said:
    verdicts: Mapping[str, Verdict]
    judged_tags: Mapping[str, Collection[str]]
    suspended: Collection[str]

    def accepted(self, alert: Alert, tags: Collection[str]) -> list[str]:
        """Those of an alert's `tags` that are to be taken as normal."""
        if self.verdicts.get(alert.id) != "normal":
            return []
        judged = self.judged_tags.get(alert.id, tags)
        whole = set(judged).issuperset(alert.tags)  # it may hold more tags than it shows
        return [tag for tag in tags if whole or tag in judged]
